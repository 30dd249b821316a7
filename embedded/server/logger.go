package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strings"
)

// failedWrite matches what the server logs when it gives up on a stream, or on
// all. Its group is the cause.
var failedWrite = regexp.MustCompile(`(?:failed to store a msg on stream '.*?'|[Cc]ritical write error|disabling JetStream): (.*)`)

// logger passes the NATS server's warnings and errors on. The server has no
// other way to report that it could not start, or write.
type logger struct {
	log  *slog.Logger
	fail context.CancelCauseFunc
}

func (l *logger) pass(level slog.Level, text string) {
	if match := failedWrite.FindStringSubmatch(text); match != nil {
		l.fail(errors.New(match[1]))
	}
	l.log.Log(context.Background(), level, text)
}

func (l *logger) Noticef(format string, args ...any) {
	l.log.Debug(fmt.Sprintf(format, args...))
}

func (l *logger) Warnf(format string, args ...any) {
	// max_message_size is the limit that users choose, and not the server's.
	if !strings.HasPrefix(format, "Maximum payloads over") {
		l.pass(slog.LevelWarn, fmt.Sprintf(format, args...))
	}
}

func (l *logger) Errorf(format string, args ...any) {
	l.pass(slog.LevelError, fmt.Sprintf(format, args...))
}

func (l *logger) Fatalf(format string, args ...any) { l.fail(fmt.Errorf(format, args...)) }
func (l *logger) Debugf(string, ...any)             {}
func (l *logger) Tracef(string, ...any)             {}
