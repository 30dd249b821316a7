// Package trigger has the sources that time feeds: cron, which follows the
// calendar and remembers its place, and timer, which ticks at an interval.
package trigger

import (
	"strconv"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

// Firing returns the message of a trigger that is due at a time. Its id derives
// from the owner and that time, which its payload gives in the zone of due.
func Firing(owner string, due time.Time) *api.Message { return firing(owner, due, 0) }

// firing adds a timer's tick to the payload, unless it is 0.
func firing(owner string, due time.Time, tick int64) *api.Message {
	body := append(make([]byte, 0, 80), `{"scheduled":"`...)
	body = append(due.AppendFormat(body, time.RFC3339Nano), '"')
	if tick > 0 {
		body = strconv.AppendInt(append(body, `,"tick":`...), tick, 10)
	}
	return &api.Message{
		ID:        owner + "@" + due.UTC().Format(time.RFC3339Nano),
		Body:      append(body, '}'),
		Timestamp: due.UTC(),
	}
}
