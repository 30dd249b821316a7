// Package stdinsource is the stdin source: it reads flowd's standard input to
// its end.
package stdinsource

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"reflect"
	"sync"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
	"github.com/flowd/flowd/runtime/codec/intake"
	"github.com/flowd/flowd/runtime/source"
)

// lastFrameWait is how long a stop waits for the rest of a frame.
const lastFrameWait = 200 * time.Millisecond

type settings struct {
	Codec codec.Config `json:"codec" flowd:"choice" default:"lines" doc:"How the input is cut into messages."`
}

func (s *settings) Check() error { return s.Codec.Check() }

// Type returns the stdin source, reading from reader. Its sources take turns
// at the reader, so one that is made anew goes on where the last one stopped.
func Type(reader io.Reader) source.Type {
	in := &input{reader: reader}
	return source.TypeOf(api.Spec{
		Name: "stdin",
		Doc:  "Reads standard input to its end. Only one source can read it at a time.",
	}, func(env source.Env, settings *settings) (source.Source, error) {
		framing, err := codec.New(settings.Codec, env.MaxMessageSize)
		if err != nil {
			return nil, err
		}
		return &stdin{in: in, config: settings.Codec, codec: framing.ForFiles(), log: env.Log}, nil
	})
}

type stdin struct {
	in     *input
	config codec.Config
	codec  *codec.Codec
	log    *slog.Logger
}

func (*stdin) Finite() bool { return true }
func (*stdin) Close() error { return nil }

func (s *stdin) Run(ctx context.Context, inlet source.Inlet) error {
	in := s.in
	if !in.turn.TryLock() {
		return errors.New("another source is reading standard input; keep one, and send its messages to a topic")
	}
	defer in.turn.Unlock()
	if in.stream == nil || !reflect.DeepEqual(in.config, s.config) {
		in.config = s.config
		in.stream = &intake.Stream{Decoder: s.codec.NewDecoder(), Name: "stdin", ID: rand.Text()}
	}

	// What was read cannot be read again, so it is delivered even in a stop.
	lasting := context.WithoutCancel(ctx)
	for {
		if err := in.stream.Deliver(lasting, inlet); err != nil || in.ended {
			return err
		}
		if ctx.Err() != nil {
			return s.finish(lasting, inlet)
		}
		if err := in.read(ctx, intake.BatchBytes); err != nil {
			return err
		}
	}
}

// finish reads on to the end of a frame that has begun, and no further, unless
// the bytes are slow to come.
func (s *stdin) finish(ctx context.Context, inlet source.Inlet) error {
	in := s.in
	patience, cancel := context.WithTimeout(ctx, lastFrameWait)
	defer cancel()
	for in.stream.Decoder.Partial() > 0 && patience.Err() == nil {
		if err := errors.Join(in.read(patience, 1), in.stream.Deliver(ctx, inlet)); err != nil {
			return err
		}
	}
	if partial := in.stream.Decoder.Partial(); partial > 0 {
		s.log.Warn("standard input stops within a message, which is delivered only if this process reads on", "bytes", partial)
	}
	return nil
}

// input is the reader, and what has been taken from it. turn guards the rest.
type input struct {
	reader io.Reader
	turn   sync.Mutex
	config codec.Config
	stream *intake.Stream
	// free is the unused end of the present buffer.
	free []byte
	// pending gives the result of the read under way, if there is one. A read
	// cannot be interrupted, so the next turn inherits it.
	pending chan result
	ended   bool
}

type result struct {
	n   int
	err error
}

// read feeds the decoder up to most bytes, or nothing if ctx ends first.
func (in *input) read(ctx context.Context, most int) error {
	if in.pending == nil {
		if len(in.free) < intake.BatchBytes/16 {
			in.free = make([]byte, intake.BatchBytes)
		}
		pending, buffer := make(chan result, 1), in.free[:min(most, len(in.free))]
		in.pending = pending
		go func() {
			n, err := in.reader.Read(buffer)
			pending <- result{n, err}
		}()
	}
	var got result
	select {
	case got = <-in.pending:
	case <-ctx.Done():
		if len(in.pending) == 0 {
			return nil
		}
		got = <-in.pending
	}
	in.stream.Decoder.Feed(in.free[:got.n])
	in.pending, in.free = nil, in.free[got.n:]
	if in.ended = errors.Is(got.err, io.EOF); in.ended {
		in.stream.Decoder.End()
	} else if got.err != nil {
		return fmt.Errorf("reading standard input: %w", got.err)
	}
	return nil
}
