package sdk_test

import (
	"os/exec"
	"strings"
	"testing"
)

// The tests of package host run the SDK as a plugin.
func TestPluginsLinkNothingOfTheDaemon(t *testing.T) {
	listed, err := exec.Command("go", "list", "-deps", ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range strings.Fields(string(listed)) {
		if strings.Contains(name, "nats-io") || strings.Contains(name, "hashicorp/hcl") || strings.Contains(name, "flowd/runtime") {
			t.Errorf("the SDK links %s", name)
		}
	}
}
