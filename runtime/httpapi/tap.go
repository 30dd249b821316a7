package httpapi

import (
	"context"
	"net/http"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

// tap streams until the caller goes or the server closes.
func (s *Server) tap(c *call) (err error) {
	rate := int64(control.DefaultTapRate)
	if c.query.Has("rate") {
		if rate, err = c.number("rate", 1, control.MaxTapRate); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancel(c.r.Context())
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()
	// Else nginx would keep the lines back until it has many.
	c.w.Header().Set("X-Accel-Buffering", "no")
	events := s.daemon().Tap(ctx, control.Tap{Target: c.ref, Selector: c.query.Get("selector"), Rate: int(rate)})
	return stream(s, c, func(yield func(control.TapEvent, error) bool) {
		for event, err := range events {
			if !yield(event, err) || http.NewResponseController(c.w).Flush() != nil {
				return
			}
		}
		yield(control.TapEvent{}, control.ErrStopping)
	}, wire.NewTapEvent)
}

func (s *Server) flows(c *call) error { return c.answer(http.StatusOK, s.daemon().Flows()) }

func (s *Server) history(c *call) error { return c.answer(http.StatusOK, s.recorder.History()) }
