package main

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"golang.org/x/sync/errgroup"
)

// trip is a case whose messages come over TCP, pass through handlers, and go
// back as replies. No way through flowd costs less of its own.
type trip struct {
	// blocks and chain are HCL: for the top level, and for the source before its reply.
	blocks, chain string
	// after stands after the reply.
	after string
	// payloads gives a message, and the reply that is right.
	payloads func(*stage) (in, out string)
	// together is the fewest messages to send at once, where they share a sync.
	together int
	// undo, if set, is applied to a reply before it is compared.
	undo func(string) (string, error)
	// wait, if set, waits for the work that count messages cause after their
	// replies. then, if set, checks what they have left behind, and is not timed.
	wait, then func(s *stage, in string, count int) error
}

const tripFlow = `%s
source "tcp" "in" {
  listen = %q
  codec "length_field" {}
  %s
  handler "reply" {}
  %s
}
`

func (t trip) flow(s *stage) string { return fmt.Sprintf(tripFlow, t.blocks, s.port, t.chain, t.after) }

func (t trip) scene(name string) scene {
	return scene{payloads, t.flow, []step{{name: name, run: t.run}}}
}

func (t trip) run(s *stage) error {
	in, want := t.payloads(s)
	if s.axis.unit == inBytes {
		s.cost.size = len(in)
	}
	call := func(hook func(*stage, string, int) error, count int) error {
		if hook == nil {
			return nil
		}
		return hook(s, in, count)
	}
	// The first reply is checked in full, and the others must equal it.
	var reply []byte
	err := converse(s.port, "", framed(in), 1, func(replies io.Reader) (err error) {
		if reply, err = io.ReadAll(replies); len(reply) < 4 {
			return cmp.Or(err, errors.New("no reply came"))
		}
		got := string(reply[4:])
		if t.undo != nil && err == nil {
			got, err = t.undo(got)
		}
		return cmp.Or(err, same(got, want))
	})
	if err != nil {
		return err
	}
	if err := cmp.Or(call(t.wait, 1), call(t.then, 1)); err != nil {
		return err
	}
	frame, right := framed(in), string(reply)
	return s.repeatFrom(max(t.together, 1), func(count int) error {
		err := s.timed(count, func() error {
			if err := converse(s.port, "", frame, count, repeats("", right, count)); err != nil {
				return err
			}
			return call(t.wait, count)
		})
		if err != nil {
			return err
		}
		return call(t.then, count)
	})
}

func framed(payload string) string {
	return string(binary.BigEndian.AppendUint32(nil, uint32(len(payload)))) + payload
}

// converse sends a head and count frames on a new connection, while read takes the replies.
func converse(address, head, frame string, count int, read func(io.Reader) error) error {
	return withConnections(address, 1, func(conns []net.Conn) error {
		conn := conns[0].(*net.TCPConn)
		var sending errgroup.Group
		sending.Go(func() error {
			out := bufio.NewWriterSize(conn, 1<<16)
			_, _ = out.WriteString(head) // Flush reports the error.
			for range count {
				_, _ = out.WriteString(frame)
			}
			return errors.Join(out.Flush(), conn.CloseWrite())
		})
		err := read(conn)
		_ = conn.SetDeadline(time.Now()) // Ends a write that flowd does not take.
		_ = sending.Wait()               // What was not sent has no reply.
		return err
	})
}

// repeats returns a check that a stream is a head and count frames.
func repeats(head, frame string, count int) func(io.Reader) error {
	return func(stream io.Reader) error {
		in, got := bufio.NewReaderSize(stream, 1<<16), make([]byte, max(len(head), len(frame)))
		for i, want := 0, head; i <= count; i, want = i+1, frame {
			if n, err := io.ReadFull(in, got[:len(want)]); err != nil || string(got[:n]) != want {
				return fmt.Errorf("frame %d of %d: %w", i, count, errors.Join(err, same(string(got[:n]), want)))
			}
		}
		rest, err := io.ReadAll(in)
		return cmp.Or(err, same(string(rest), ""))
	}
}
