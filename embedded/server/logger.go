package server

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
)

// logger passes the NATS server's warnings and errors on, and keeps the first
// fatal one: the server has no other way to report that it could not start.
type logger struct {
	log *slog.Logger

	once  sync.Once
	fatal chan error
}

func (l *logger) Noticef(format string, args ...any) {
	l.log.Debug(fmt.Sprintf(format, args...))
}

func (l *logger) Warnf(format string, args ...any) {
	// max_message_size is the limit that users choose, and not the server's.
	if !strings.HasPrefix(format, "Maximum payloads over") {
		l.log.Warn(fmt.Sprintf(format, args...))
	}
}

func (l *logger) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }
func (l *logger) Debugf(string, ...any)             {}
func (l *logger) Tracef(string, ...any)             {}

func (l *logger) Fatalf(format string, args ...any) {
	l.once.Do(func() { l.fatal <- fmt.Errorf(format, args...) })
}
