package basic

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/handler/handlertest"
)

func TestLog(t *testing.T) {
	for name, c := range map[string]struct {
		given             handlertest.Settings
		body, level, text string
	}{
		"payload":  {nil, `{"a":"é"}`, "INFO", `{"a":"é"}`},
		"message":  {handlertest.Settings{"message": "it's due", "level": "warn"}, "x", "WARN", "it's due"},
		"controls": {nil, "a\nb\x1b[2J\u009b\u202e", "INFO", `a\nb\x1b[2J\u009b\u202e`},
		"long":     {nil, strings.Repeat("x", 1<<20), "INFO", strings.Repeat("x", maxText) + "…"},
		"hidden":   {handlertest.Settings{"level": "debug"}, "x", "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			var out bytes.Buffer
			handler, err := Log().New(t.Context(), api.Env{Log: slog.New(slog.NewJSONHandler(&out, nil))}, handlertest.Config(Log().Component, c.given))
			if err != nil {
				t.Fatal(err)
			}
			if message, err := (handlertest.Handler{Handler: handler}).Run(t.Context(), c.body); err != nil || string(message.Body) != c.body {
				t.Errorf("the message was not passed on: %v", err)
			}
			var line struct{ Level, Msg string }
			_ = json.Unmarshal(out.Bytes(), &line)
			if line.Level != c.level || line.Msg != c.text {
				t.Errorf("logged %.200s", out.String())
			}
		})
	}
}

func TestLogRejectsAnUnknownLevel(t *testing.T) {
	_, err := handlertest.Start(t, Log(), nil, "level").Run(t.Context(), "x", "loud")
	handlertest.WantFailure(t, err, api.Rejected, `"loud" is not one of`)
}

func TestFail(t *testing.T) {
	fail := handlertest.Start(t, Fail(), nil, "message", "reject")
	_, err := fail.Run(t.Context(), "", "no stock", false)
	handlertest.WantFailure(t, err, api.Failed, "no stock")
	_, err = fail.Run(t.Context(), "", "bad\norder", true)
	handlertest.WantFailure(t, err, api.Rejected, `bad\norder`)
}
