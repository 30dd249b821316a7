package httpapi

import (
	"context"
	"encoding/json"
	"iter"
	"net/http"
	"time"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

// closingGrace is how long a long answer may still take once Close is called.
const closingGrace = 5 * time.Second

func (s *Server) browse(c *call) error {
	return stream(s, c, s.daemon().Browse(c.r.Context(), c.filter()), wire.NewStored)
}

func (s *Server) deadLetters(c *call) error {
	return stream(s, c, s.daemon().DeadLetters(c.r.Context(), c.filter()), wire.NewDeadLetter)
}

// stream answers with an item a line. An error before the first item is
// returned, to set the status; a later one becomes the last line.
func stream[Item, Form any](s *Server, c *call, items iter.Seq2[Item, error], form func(Item) Form) error {
	const contentType = "application/x-ndjson"
	defer s.limitWriteOnClose(c)()
	var lines *json.Encoder
	for item, err := range items {
		if err != nil {
			if lines == nil {
				return err
			}
			failure, _ := s.failure(c, err)
			_ = lines.Encode(failure)
			return nil
		}
		if lines == nil {
			lines = c.begin(http.StatusOK, contentType)
		}
		if lines.Encode(form(item)) != nil {
			// Ending normally would pass off a part of the list as all of it.
			panic(http.ErrAbortHandler)
		}
	}
	if lines == nil {
		c.begin(http.StatusOK, contentType)
	}
	return nil
}

// limitWriteOnClose keeps a caller who has stopped reading, such as a pager,
// from holding up Close. Call its result when the answer is written.
func (s *Server) limitWriteOnClose(c *call) func() {
	set := make(chan struct{})
	stop := context.AfterFunc(s.closing, func() {
		defer close(set)
		_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(closingGrace))
	})
	return func() {
		if !stop() {
			<-set
		}
	}
}

// counted serves an operation that acts on a filter's messages.
func counted(act func(control.Daemon, context.Context, control.Filter) (int, error)) func(*Server, *call) error {
	return func(s *Server, c *call) error {
		count, err := act(s.daemon(), c.r.Context(), c.filter())
		if err != nil {
			return err
		}
		return c.answer(http.StatusOK, wire.Counted{Count: count})
	}
}
