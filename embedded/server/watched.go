package server

import (
	"context"
	"fmt"
	"strings"
	"syscall"

	"github.com/flowd/flowd/runtime/broker"
)

// watched is a broker whose writes end as soon as the server has failed one,
// which it logs and never answers.
type watched struct {
	broker.Broker
	disk *disk
	// failed ends with the first such failure.
	failed context.Context
	// stamp is called after each append.
	stamp func() error
}

func (w *watched) Open(ctx context.Context, name string, volatile bool) (broker.Stream, error) {
	stream, err := w.Broker.Open(ctx, name, volatile)
	if err != nil || volatile {
		return stream, w.explain(err)
	}
	return watchedStream{stream, w}, nil
}

func (w *watched) write(ctx context.Context, do func(context.Context) error) error {
	_ = w.disk.room() // It frees the reserve if that is needed.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(w.failed, func() { cancel(context.Cause(w.failed)) })()
	return w.explain(do(ctx))
}

// explain adds what the server's errors leave out.
func (w *watched) explain(err error) error {
	if err == nil {
		return nil
	}
	if strings.Contains(err.Error(), "too many open files") {
		return fmt.Errorf("%w: raise the limit of open files (ulimit -n)", err)
	}
	if full := w.disk.room(); full != nil {
		return fmt.Errorf("%w (%w)", err, full)
	}
	return err
}

type watchedStream struct {
	broker.Stream
	watched *watched
}

func (s watchedStream) Append(ctx context.Context, records []*broker.Record, atomic bool) (last uint64, err error) {
	err = s.watched.write(ctx, func(ctx context.Context) (err error) {
		if last, err = s.Stream.Append(ctx, records, atomic); err != nil {
			return err
		}
		return s.watched.stamp()
	})
	return last, err
}

func (s watchedStream) Trim(ctx context.Context, through uint64) error {
	return s.watched.write(ctx, func(ctx context.Context) error {
		// A purge writes too, and the server deadlocks if that write is cut short.
		if s.watched.disk.exhausted() {
			return fmt.Errorf("trimming a stream: %w", syscall.ENOSPC)
		}
		return s.Stream.Trim(ctx, through)
	})
}
