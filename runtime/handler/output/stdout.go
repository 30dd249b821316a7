// Package output has the handlers that write messages out as bytes: file,
// stdout and socket. All frame by a codec, and pass the message on unchanged.
package output

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
)

type stdoutSettings struct {
	Codec codec.Config `json:"codec" flowd:"choice" default:"lines" doc:"How messages are framed."`
}

func (s *stdoutSettings) Check() error { return s.Codec.Check() }

// Stdout returns the stdout handler, which prints to out.
func Stdout(out io.Writer) api.HandlerType {
	file, ok := out.(interface{ Fd() uintptr })
	return stdoutTo(out, ok && term.IsTerminal(int(file.Fd())))
}

func stdoutTo(out io.Writer, terminal bool) api.HandlerType {
	shared := &console{out: out, terminal: terminal, turn: newTurn()}
	return api.HandlerOf(api.Spec{
		Name: "stdout",
		Doc:  "Prints the message to standard output, and passes it on. At a terminal, control characters are shown as escapes.",
	}, func(_ context.Context, env api.Env, settings *stdoutSettings) (*printer, error) {
		framing, err := codec.New(settings.Codec, env.MaxMessageSize)
		if err != nil {
			return nil, err
		}
		return &printer{console: shared, encoder: framing.NewEncoder()}, nil
	})
}

// console is the output that all stdout handlers share. turn guards it, and
// their encoders.
type console struct {
	out      io.Writer
	terminal bool
	turn     turn
	// owed is the rest of a write that failed half-way through a record.
	owed []byte
}

type printer struct {
	*console
	encoder *codec.Encoder
}

func (p *printer) Process(ctx context.Context, settings *stdoutSettings, message *api.Message) error {
	return processOne(ctx, p, settings, message)
}

func (p *printer) ProcessBatch(ctx context.Context, items []api.Item[stdoutSettings]) {
	batch := pointers(items)
	if err := p.turn.take(ctx); err != nil {
		fail(batch, api.Unavailability(fmt.Errorf("waiting for standard output: %w", err), 0))
		return
	}
	records := encode(p.encoder, p.owed, batch)
	if p.terminal {
		records = inert(records)
	}
	// A write to a pipe that nobody reads cannot be interrupted.
	if err := p.turn.finish(ctx, func() error { return p.write(records) }); err != nil {
		fail(batch, api.Unavailability(fmt.Errorf("writing to standard output: %w", err), 0))
	}
}

func (c *console) write(records []byte) error {
	n, err := c.out.Write(records)
	switch {
	case err == nil:
		c.owed = nil
	case n > 0:
		c.owed = records[n:]
	}
	return err
}

// inert spells out what a terminal would act on: control characters other than
// line ends and tabs, changes of direction, and bytes that are not UTF-8.
func inert(text []byte) []byte {
	shown := make([]byte, 0, len(text))
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == utf8.RuneError && size == 1:
			shown = fmt.Appendf(shown, `\x%02x`, text[0])
		case r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control):
			quoted := strconv.QuoteRuneToASCII(r)
			shown = append(shown, quoted[1:len(quoted)-1]...)
		default:
			shown = append(shown, text[:size]...)
		}
		text = text[size:]
	}
	return shown
}
