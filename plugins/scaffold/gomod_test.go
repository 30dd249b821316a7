package scaffold

import (
	"slices"
	"testing"
)

func TestOnlyAReleaseIsTakenForAVersionThatGoCanFetch(t *testing.T) {
	for version, isRelease := range map[string]bool{
		"v1.2.3": true, "v1.2.3-rc.1": true,
		"v1.2.3+dirty": false, "v1.2.3-4-gabcdef0": false, "v0.0.0-20300101000000-abcdef012345": false, "dev": false,
	} {
		args, err := Options{Version: version}.requireSDK()
		if (err == nil) != isRelease || slices.Contains(args, "-require="+module+"@"+version) != isRelease {
			t.Errorf("%s: %q, %v", version, args, err)
		}
	}
}
