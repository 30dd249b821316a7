package logging_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"testing"

	"github.com/flowd/flowd/runtime/logging"
	"github.com/flowd/flowd/runtime/model"
)

const secret = "hunter2 \"a/b\"&<c>\n"

func TestRedactorHidesEachSpelling(t *testing.T) {
	redact := logging.Redactor([]string{"", "hunter2", "pw", secret})
	asJSON, _ := json.Marshal(secret)
	for text, want := range map[string]string{
		"a " + secret + " b " + secret:  "a (sensitive) b (sensitive)",
		strings.TrimSpace(secret) + ".": "(sensitive).",
		fmt.Sprintf("%q", secret):       `"(sensitive)"`,
		string(asJSON):                  `"(sensitive)"`,
		"?k=" + url.QueryEscape(secret): "?k=(sensitive)",
		"/" + url.PathEscape(secret):    "/(sensitive)",
		"hunter2!":                      "(sensitive)!",
		`pw: pwd, a\npw, a%20pw, apw`:   `(sensitive): pwd, a\n(sensitive), a%20(sensitive), apw`,
		"hunter 2":                      "hunter 2",
	} {
		if got := redact(text); got != want {
			t.Errorf("%q became %q, not %q", text, got, want)
		}
	}
}

func TestRedactorFindsASecretWithinBase64(t *testing.T) {
	redact := logging.Redactor([]string{"open-sesame"})
	for text, want := range map[string]string{
		"open-sesame":      "(sensitive)U=",
		"a:open-sesame":    "YTp(sensitive)Q==",
		"abc:open-sesame!": "YWJjOm(sensitive)IQ==",
		"a:open-season":    "YTpvcGVuLXNlYXNvbg==",
	} {
		if got := redact(base64.StdEncoding.EncodeToString([]byte(text))); got != want {
			t.Errorf("the Base64 of %q became %q, not %q", text, got, want)
		}
	}
}

func TestNoPartOfALineShowsASecret(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		var out strings.Builder
		log := logging.New(&out)
		logger := log.Logger().With("with", secret).WithGroup("group")
		write := func() {
			logger.Debug("below the level")
			logger.Info("in the message: "+secret, "string", secret, "error", errors.New(secret), "list", []string{secret},
				slog.Group("inner", "struct", struct{ Token string }{secret}), "count", 7)
		}
		if write(); out.Len() > 0 {
			t.Fatalf("a line came before the secrets were known: %s", &out)
		}
		log.Configure(model.Daemon{LogLevel: "info", LogFormat: format}, []string{secret})
		write()
		lines := strings.Split(strings.TrimSpace(out.String()), "\n")
		if len(lines) != 2 {
			t.Fatalf("the log is:\n%s", &out)
		}
		for _, line := range lines {
			if strings.Contains(line, "hunter2") || strings.Count(line, "(sensitive)") != 6 || json.Valid([]byte(line)) != (format == "json") {
				t.Errorf("the %s line is %s", format, line)
			}
		}
	}
}
