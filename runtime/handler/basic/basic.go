// Package basic has the smallest handlers: log and fail.
package basic

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/logging"
)

// maxText is the most bytes of a message's text in a log line or an error.
const maxText = 16 << 10

type logSettings struct {
	Message *string `json:"message" doc:"The text to log. The default is the payload."`
	Level   string  `json:"level" default:"info" enum:"debug,info,warn,error" doc:"The level of the log line."`
}

// Log returns the log handler.
func Log() api.HandlerType {
	spec := api.Spec{
		Name: "log",
		Doc: "Writes a line to flowd's log, and passes the message on. Line breaks and control characters are " +
			"shown as escapes, and text past 16 KiB is cut.",
		Batch: true,
	}
	return api.HandlerOf(spec, func(_ context.Context, env api.Env, _ *logSettings) (logger, error) {
		return logger{env.Log}, nil
	})
}

type logger struct{ log *slog.Logger }

func (l logger) Process(ctx context.Context, settings *logSettings, message *api.Message) error {
	var level slog.Level
	if level.UnmarshalText([]byte(settings.Level)) != nil {
		return api.Reject(api.Invalid("level", "%.40q is not one of debug, info, warn, error", settings.Level))
	}
	if !l.log.Enabled(ctx, level) {
		return nil
	}
	var text string
	if settings.Message != nil {
		text = *settings.Message
	} else {
		text = string(message.Body[:min(len(message.Body), maxText+1)])
	}
	l.log.LogAttrs(logging.Verbatim(ctx), level, inert(text), slog.String("id", inert(message.ID)))
	return nil
}

type failSettings struct {
	Message string `json:"message" default:"the flow failed this message" doc:"The cause, as logs, dead letters and error.message show it."`
	Reject  bool   `json:"reject" default:"false" doc:"Whether to skip the retries, so that the message is a dead letter at once. An HTTP caller then gets 422 in place of 500."`
}

// Fail returns the fail handler.
func Fail() api.HandlerType {
	spec := api.Spec{Name: "fail", Doc: "Fails the message. Give it a `when`, or put it in a `case`.", Pure: true}
	return api.HandlerFunc(spec, func(_ context.Context, settings *failSettings, _ *api.Message) error {
		err := errors.New(inert(settings.Message))
		if settings.Reject {
			return api.Reject(err)
		}
		return err
	})
}

// inert makes text one bounded line that cannot steer a terminal. A log's own
// format is not enough: JSON lets C1 controls and direction overrides through.
func inert(text string) string {
	var line strings.Builder
	line.Grow(min(len(text), maxText))
	for i, r := range text {
		switch {
		case i >= maxText:
			return line.String() + "…"
		case r == utf8.RuneError || strconv.IsGraphic(r):
			line.WriteRune(r)
		default:
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return line.String()
}
