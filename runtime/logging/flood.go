package logging

import (
	"context"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// A logger may repeat a warning or an error this often, and then once an interval.
const (
	repeatBurst    = 10
	repeatInterval = time.Minute
	// maxTexts bounds the table, for a logger whose texts all differ.
	maxTexts = 256
)

type verbatimKey struct{}

// Verbatim marks the lines that a flow asks for, none of which is left out.
func Verbatim(ctx context.Context) context.Context {
	return context.WithValue(ctx, verbatimKey{}, true)
}

// dam keeps an outage from flooding the log. Each logger has one, and so each
// owner and plugin. It knows a repeat by its text, whatever its attributes.
type dam struct {
	mu    sync.Mutex
	texts map[string]*repeats
}

type repeats struct {
	allowance *rate.Limiter
	held      int64
}

// passes says whether to write the record, and adds to it how many like it
// were left out since the last.
func (d *dam) passes(ctx context.Context, record *slog.Record) bool {
	if record.Level < slog.LevelWarn || ctx.Value(verbatimKey{}) != nil {
		return true
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.texts[record.Message]
	if r == nil {
		if len(d.texts) >= maxTexts {
			maps.DeleteFunc(d.texts, func(_ string, r *repeats) bool { return r.held == 0 })
		}
		if d.texts == nil || len(d.texts) >= maxTexts {
			d.texts = map[string]*repeats{}
		}
		r = &repeats{allowance: rate.NewLimiter(rate.Every(repeatInterval), repeatBurst)}
		d.texts[record.Message] = r
	}
	if !r.allowance.Allow() {
		r.held++
		return false
	}
	if r.held > 0 {
		*record = record.Clone()
		record.AddAttrs(slog.Int64("suppressed", r.held))
		r.held = 0
	}
	return true
}

// Lines is a writer that logs each write as a warning with that text, for a
// library whose own lines all differ.
type Lines struct {
	Log  *slog.Logger
	Text string
}

func (l Lines) Write(line []byte) (int, error) {
	l.Log.Warn(l.Text, "error", strings.TrimSpace(string(line)))
	return len(line), nil
}
