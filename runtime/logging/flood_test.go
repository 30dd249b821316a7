package logging_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/runtime/logging"
	"github.com/flowd/flowd/runtime/model"
)

func TestAnHoursOutageTakesALineAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := logging.New(&out)
		log.Configure(model.Daemon{LogLevel: "info"}, nil)
		loud, quiet := log.Logger().With("owner", "loud"), log.Logger().With("owner", "quiet")
		for range 3601 {
			loud.Warn("away")
			loud.WarnContext(logging.Verbatim(t.Context()), "asked")
			loud.Info("news")
			time.Sleep(time.Second)
		}
		loud.Error("other")
		quiet.Warn("away")
		for text, want := range map[string]int{
			"msg=away owner=loud": 70, "suppressed=59\n": 59, "msg=asked": 3601, "msg=news": 3601, "msg=other": 1, "msg=away owner=quiet\n": 1,
		} {
			if got := strings.Count(out.String(), text); got < want-1 || got > want || got == 0 {
				t.Errorf("%q is there %d times, not %d", text, got, want)
			}
		}
	})
}

func TestManyTextsDoNotLetARepeatThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := logging.New(&out)
		log.Configure(model.Daemon{LogLevel: "info"}, nil)
		logger := log.Logger()
		for i := range 2000 {
			logger.Warn("away")
			logger.Warn(fmt.Sprint("once", i))
		}
		if repeats, others := strings.Count(out.String(), "away"), strings.Count(out.String(), "once"); repeats != 10 || others != 2000 {
			t.Errorf("the log has %d repeats and %d other lines", repeats, others)
		}
	})
}

func TestASecretThatIsCutShortIsHidden(t *testing.T) {
	redact := logging.Redactor([]string{"https://hooks.example.com/T0123/abcdef"})
	for text, want := range map[string]string{
		`got "https://hooks.example.com/T0123/ab" back`:         `got "(sensitive)" back`,
		"https://hooks.example.com/T01…; https://hooks.example": "(sensitive)…; (sensitive)",
		"https://hooks.example.com/other":                       "https://hooks.example.com/other",
		"ended with `…com/T0123/abcdef: no`":                    "ended with `…(sensitive): no`",
		`"https://"`:                                            `"https://"`,
	} {
		if got := redact(text); got != want {
			t.Errorf("%q became %q, not %q", text, got, want)
		}
	}
}

func TestEarlierSecretsStayHidden(t *testing.T) {
	log := logging.New(&strings.Builder{})
	log.Configure(model.Daemon{LogLevel: "info"}, []string{"old"})
	log.Configure(model.Daemon{LogLevel: "info"}, []string{"new"})
	if got := log.Redact("old new"); got != "(sensitive) (sensitive)" {
		t.Error(got)
	}
}

func FuzzRedactorLeavesNoSecret(f *testing.F) {
	f.Add("0123456789abcdef", `x"0123456789abc"456789abcdef`, "…")
	f.Add("aaaaaaaaaaaaaaaa", "aaaaaaaaaaaaa", "aaaaaaaaaaaaaa")
	f.Fuzz(func(t *testing.T, secret, before, after string) {
		got := logging.Redactor([]string{secret})(before + secret + after)
		// A secret that shares a character with its mask could be formed anew.
		if secret != "" && !strings.ContainsAny(secret, "(sensitive)") && strings.Contains(got, secret) {
			t.Errorf("%q is left in %q", secret, got)
		}
	})
}
