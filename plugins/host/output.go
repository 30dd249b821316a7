package host

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/time/rate"
)

// Limits on what a plugin adds to the log. The burst lets a stack trace through.
const (
	linesPerSecond = 100
	lineBurst      = 500
	maxLine        = 16 << 10
)

// output writes what a plugin's processes print to the log.
type output struct {
	log     *slog.Logger
	limiter *rate.Limiter
	dropped atomic.Int64
}

func newOutput(log *slog.Logger) *output {
	return &output{log: log, limiter: rate.NewLimiter(linesPerSecond, lineBurst)}
}

func (o *output) reportDropped() {
	if dropped := o.dropped.Swap(0); dropped > 0 {
		o.log.Warn("the plugin prints too much, so lines were left out of the log", "lines", dropped)
	}
}

// write logs one line. A JSON object with "level" and "msg" is a log record.
func (o *output) write(stream string, line []byte) {
	ctx := context.Background()
	if o.limiter.Tokens() < 1 {
		o.dropped.Add(1)
		return
	}
	level, text, attrs, ok := parseRecord(line)
	if !ok {
		level, text, attrs = slog.LevelInfo, string(line), []slog.Attr{slog.String("stream", stream)}
	}
	if o.log.Enabled(ctx, level) && o.limiter.Allow() {
		o.log.LogAttrs(ctx, level, text, attrs...)
	}
}

func parseRecord(line []byte) (level slog.Level, text string, attrs []slog.Attr, ok bool) {
	var record map[string]json.RawMessage
	if json.Unmarshal(line, &record) != nil || json.Unmarshal(record["level"], &level) != nil || json.Unmarshal(record["msg"], &text) != nil {
		return 0, "", nil, false
	}
	for _, key := range slices.Sorted(maps.Keys(record)) {
		if key == "time" || key == "level" || key == "msg" || key == "plugin" {
			continue
		}
		value := string(record[key])
		_ = json.Unmarshal(record[key], &value) // What is no string stays as JSON.
		attrs = append(attrs, slog.String(key, value))
	}
	return level, text, attrs, true
}

// lines is a writer that cuts one stream of a process into lines. It never
// blocks on the plugin's behalf, and holds at most maxLine bytes.
type lines struct {
	output *output
	stream string
	// intercept, if set, keeps the lines for which it is true out of the log.
	intercept func(line []byte) bool
	partial   []byte
	last      []byte
	panicked  bool   // last is the first line of a Go panic.
	frame     string // The innermost frame of a Python traceback that is being printed.
	raisedAt  string // That of the traceback which last ends, if it ends one.
}

func (o *output) lines(stream string) *lines { return &lines{output: o, stream: stream} }

func (l *lines) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		l.partial = append(l.partial, piece[:min(len(piece), maxLine-len(l.partial))]...)
		if piece[len(piece)-1] == '\n' {
			l.flush()
		}
	}
	return len(data), nil
}

func (l *lines) flush() {
	line := bytes.TrimRight(l.partial, "\r\n")
	l.partial = l.partial[:0]
	if len(line) == 0 || l.intercept != nil && l.intercept(line) {
		return
	}
	if isPanic := bytes.HasPrefix(line, []byte("panic: ")) || bytes.HasPrefix(line, []byte("fatal error: ")); isPanic || !l.panicked {
		l.last, l.panicked = append(l.last[:0], line...), isPanic
	}
	switch {
	case bytes.HasPrefix(line, []byte(`  File "`)):
		l.frame = string(line[2:])
	case line[0] != ' ':
		l.raisedAt, l.frame = l.frame, ""
	}
	l.output.write(l.stream, line)
}

// lastWords returns the line that best explains why a process ended, to follow
// an error's text. It is neither quoted nor cut, so that secrets in it can
// still be recognised and masked.
func (l *lines) lastWords() string {
	if _, _, _, isRecord := parseRecord(l.last); isRecord || len(l.last) == 0 || len(l.last) > 500 {
		return ""
	}
	if l.raisedAt != "" {
		return fmt.Sprintf(" after printing: %s (%s)", l.last, l.raisedAt)
	}
	return fmt.Sprintf(" after printing: %s", l.last)
}
