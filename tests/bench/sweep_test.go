package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/tests/rig"
)

func TestMain(m *testing.M) {
	rig.Main(m, map[string]string{"flowd-plugin-redact": "", "flowd-plugin-upper": ""})
}

func TestSweepHasACaseForEveryPart(t *testing.T) {
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	parts, err := listParts(t.Context(), settings{flowd: rig.Bin("flowd"), dir: t.TempDir()})
	rig.Must(t, err)
	rig.Must(t, checkComplete(parts, scenes()))

	// Without cases each kind of part is missed, so each kind is listed.
	missed := checkComplete(parts, nil)
	for _, part := range []string{
		"handler set", "function upper", "codec csv", "source udp", "trigger cron",
		"command version", "command dead-letters replay", "api DELETE /v1/topics/{name}/messages",
	} {
		if !slices.Contains(parts, part) || missed == nil || !strings.Contains(missed.Error(), part) {
			t.Errorf("%s is not missed: %v", part, missed)
		}
	}
}

func TestGrowthIsJudgedByTheJob(t *testing.T) {
	for _, test := range []struct {
		cpu          time.Duration
		flat, marked bool
	}{{1200, false, false}, {2000, false, true}, {150, true, false}, {200, true, true}} {
		if got := outgrows(cost{size: 10, cpu: 100}, cost{size: 100, cpu: test.cpu}, test.flat); got != test.marked {
			t.Errorf("%+v: got %t", test, got)
		}
	}
}

func TestRepeatsFindsEachFault(t *testing.T) {
	for stream, right := range map[string]bool{"h:abab": true, "h:ab": false, "h:ababa": false, "h:abax": false, "abab": false} {
		if err := repeats("h:", "ab", 2)(strings.NewReader(stream)); (err == nil) != right {
			t.Errorf("%q gave %v", stream, err)
		}
	}
}
