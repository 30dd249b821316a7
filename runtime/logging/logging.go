// Package logging is the daemon's log. It keeps secrets out of that and any other
// text (redact.go), and thins out repeats (flood.go).
package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"

	"github.com/flowd/flowd/runtime/model"
)

// Log is a log whose settings come later than its first users: plugins start
// while the configuration is still being read. Until Configure it keeps its
// lines back, since it does not know the secrets in them.
type Log struct {
	out     io.Writer
	handler atomic.Pointer[slog.Handler]
	secrets Secrets
	early   chan func(slog.Handler)
}

// New returns a log that will write to out.
func New(out io.Writer) *Log { return &Log{out: out, early: make(chan func(slog.Handler), 256)} }

// Configure sets the level and the format, and adds the secrets. Its calls
// must not overlap.
func (l *Log) Configure(daemon model.Daemon, secrets []string) {
	var level slog.Level
	_ = level.UnmarshalText([]byte(daemon.LogLevel)) // The loader has checked it.
	l.secrets.Add(secrets)
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, attr slog.Attr) slog.Attr {
		switch value := attr.Value.Any().(type) {
		case string:
			attr.Value = slog.StringValue(l.Redact(value))
		case slog.Level:
		default:
			if attr.Value.Kind() == slog.KindAny {
				attr.Value = slog.StringValue(l.Redact(fmt.Sprint(value)))
			}
		}
		return attr
	}}
	var handler slog.Handler = slog.NewTextHandler(l.out, options)
	if daemon.LogFormat == "json" {
		handler = slog.NewJSONHandler(l.out, options)
	}
	l.handler.Store(&handler)
	for len(l.early) > 0 {
		(<-l.early)(handler)
	}
}

// Redact hides the secrets that Configure was given.
func (l *Log) Redact(text string) string { return l.secrets.Redact(text) }

// Logger returns a logger that follows the log's settings.
func (l *Log) Logger() *slog.Logger {
	return slog.New(view{log: l, derive: func(h slog.Handler) slog.Handler { return h }, dam: new(dam)})
}

// view is the log with the attributes and groups of one logger.
type view struct {
	log    *Log
	derive func(slog.Handler) slog.Handler
	dam    *dam
}

func (v view) Enabled(ctx context.Context, level slog.Level) bool {
	handler := v.log.handler.Load()
	return handler == nil || (*handler).Enabled(ctx, level)
}

func (v view) Handle(ctx context.Context, record slog.Record) error {
	if !v.dam.passes(ctx, &record) {
		return nil
	}
	if handler := v.log.handler.Load(); handler != nil {
		return v.derive(*handler).Handle(ctx, record)
	}
	record = record.Clone()
	select {
	case v.log.early <- func(handler slog.Handler) {
		if handler.Enabled(ctx, record.Level) {
			_ = v.derive(handler).Handle(ctx, record) // As slog.Logger does.
		}
	}:
	default:
	}
	return nil
}

func (v view) WithAttrs(attrs []slog.Attr) slog.Handler {
	return view{v.log, func(h slog.Handler) slog.Handler { return v.derive(h).WithAttrs(attrs) }, new(dam)}
}

func (v view) WithGroup(name string) slog.Handler {
	return view{v.log, func(h slog.Handler) slog.Handler { return v.derive(h).WithGroup(name) }, v.dam}
}
