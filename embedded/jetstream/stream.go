package jetstream

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// stream is a broker.Stream. Its last pack is never trimmed, since that says
// which record comes next.
type stream struct {
	Connections
	handle  jetstream.Stream
	name    string
	subject string
	// shared says that it is on servers that other daemons use too, and fenced
	// that this daemon has written to it there.
	shared, fenced bool
	// first and last are the records that it held when it was opened.
	first, last uint64
	writer      writer
	index       index
}

func (s *stream) open(ctx context.Context, state jetstream.StreamState) error {
	start, end := place{pack: 1, record: 1}, place{pack: 1, record: 1}
	if state.LastSeq > 0 {
		first, err := s.get(ctx, state.FirstSeq, 1, 1)
		if err != nil {
			return err
		}
		last, err := s.get(ctx, state.LastSeq, 1, 1)
		if err != nil {
			return err
		}
		start, end = first[0].start(), last[0].end()
	}
	s.index.start, s.index.end, s.first, s.last = start, end, start.record, end.record-1
	return nil
}

func (s *stream) Bounds() (first, last uint64) { return s.first, s.last }

func (s *stream) Trim(ctx context.Context, through uint64) error {
	if err := s.trim(ctx, through); err != nil {
		return fmt.Errorf("trimming stream %s: %w", s.name, err)
	}
	return nil
}

func (s *stream) trim(ctx context.Context, through uint64) error {
	start, end := s.index.bounds()
	if through < start.record || start.record == end.record {
		return nil
	}
	var keep place
	var err error
	if through+1 < end.record {
		keep, err = s.locate(ctx, through+1)
	} else {
		keep, err = end, s.outgrow(ctx, end)
	}
	if err != nil || keep.pack <= start.pack {
		return err
	}
	s.index.shrink(keep)
	purge := func(ctx context.Context) error { return s.handle.Purge(ctx, jetstream.WithPurgeSequence(keep.pack)) }
	if s.shared {
		return Insist(ctx, purge)
	}
	return purge(ctx)
}

// outgrow sees to it that a pack starts at end, if only an empty one.
func (s *stream) outgrow(ctx context.Context, end place) (err error) {
	s.writer.Lock()
	defer s.writer.Unlock()
	if _, now := s.index.bounds(); now == end {
		_, err = s.append(ctx, nil, false)
	}
	return err
}
