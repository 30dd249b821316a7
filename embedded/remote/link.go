package remote

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"sync"
	"time"
)

const (
	// Each end sends a frame at every beat, and gives up after so many beats
	// without one. Beats are counted, so a pause of its own does not add up.
	beat        = 250 * time.Millisecond
	silentBeats = 16
	// window is the most that is sent and not yet read by the other end's user.
	window    = 4 << 20
	frameSize = 128 << 10
)

var errSilent = fmt.Errorf("no answer for %s", silentBeats*beat)

// The flags of a frame.
const (
	// opening is set until the dialling end has heard from the other.
	opening = 1 << iota
	// again asks for all past received once more.
	again
	// urgent asks for an answer before the next beat.
	urgent
	// reset ends the link.
	reset
)

// frame carries the bytes of a link from offset on, and says how many of the
// other direction have been received and read.
type frame struct {
	flags                  byte
	offset, received, read uint64
	data                   []byte
}

func (f frame) bytes() []byte {
	out := append(make([]byte, 0, 25+len(f.data)), f.flags)
	for _, n := range []uint64{f.offset, f.received, f.read} {
		out = binary.BigEndian.AppendUint64(out, n)
	}
	return append(out, f.data...)
}

func readFrame(data []byte) (frame, bool) {
	if len(data) < 25 {
		return frame{}, false
	}
	number := binary.BigEndian.Uint64
	return frame{flags: data[0], offset: number(data[1:]), received: number(data[9:]), read: number(data[17:]), data: data[25:]}, true
}

// link makes a stream of bytes of NATS messages, which are lost while a
// connection or a route is down. So the failure of a server costs no session.
type link struct {
	send  func([]byte)
	wake  chan struct{}
	ended chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	err     error
	// out holds what was written from confirmed on. sent is where the next frame
	// starts, and allowed is where the other end's window ends.
	out                      bytes.Buffer
	confirmed, sent, allowed uint64
	// in holds what was received and not read. told is what the other end knows.
	in             bytes.Buffer
	received, told uint64
	// flags go with the next frame, and due says that one must go.
	flags       byte
	due, asked  bool
	heard, shut bool
	silence     int
}

func newLink(dialled bool, send func([]byte)) *link {
	l := &link{send: send, wake: make(chan struct{}, 1), ended: make(chan struct{}), allowed: window, heard: !dialled, due: !dialled}
	l.changed.L = &l.mu
	return l
}

func (l *link) nudge() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *link) read() uint64 { return l.received - uint64(l.in.Len()) }

func (l *link) Read(into []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.in.Len() == 0 && l.err == nil && !l.shut {
		l.changed.Wait()
	}
	if l.shut {
		return 0, io.ErrClosedPipe
	} else if l.in.Len() == 0 {
		return 0, l.err
	}
	n, _ := l.in.Read(into)
	if l.read()-l.told > window/4 {
		l.due = true
		l.nudge()
	}
	return n, nil
}

func (l *link) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.out.Len() > window && l.err == nil && !l.shut {
		l.changed.Wait()
	}
	if l.shut {
		return 0, io.ErrClosedPipe
	} else if l.err != nil {
		return 0, l.err
	}
	l.nudge()
	return l.out.Write(data)
}

func (l *link) Close() error {
	l.mu.Lock()
	l.shut, l.due, l.flags = true, true, l.flags|urgent
	l.changed.Broadcast()
	l.mu.Unlock()
	l.nudge()
	select {
	case <-l.ended:
	case <-time.After(silentBeats * beat):
		l.fail(io.ErrClosedPipe)
	}
	return nil
}

func (l *link) fail(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil {
		l.err = cause
	}
	l.changed.Broadcast()
	l.nudge()
}

func (l *link) receive(f frame) {
	if f.flags&reset != 0 {
		l.fail(io.EOF)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard, l.silence, l.allowed = true, 0, max(l.allowed, f.read+window)
	if f.received > l.confirmed {
		l.confirmed += uint64(len(l.out.Next(int(min(f.received-l.confirmed, uint64(l.out.Len()))))))
	}
	if l.sent = max(l.sent, l.confirmed); f.flags&again != 0 {
		l.sent = l.confirmed
	}
	if f.offset > l.received && !l.asked {
		l.flags, l.asked, l.due = l.flags|again, true, true
	} else if known := l.received - f.offset; f.offset <= l.received && known < uint64(len(f.data)) && l.in.Len() <= window {
		l.in.Write(f.data[known:])
		l.received, l.asked = f.offset+uint64(len(f.data)), false
	}
	l.due = l.due || f.flags&urgent != 0
	l.changed.Broadcast()
	l.nudge()
}

// next returns the frame to send now, if there is one.
func (l *link) next() (data []byte, over bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil && l.shut && (l.out.Len() == 0 || !l.heard) {
		l.err = io.ErrClosedPipe
	}
	if l.err != nil {
		return frame{flags: reset}.bytes(), true
	}
	unsent := l.out.Bytes()[l.sent-l.confirmed:]
	f := frame{flags: l.flags, offset: l.sent, received: l.received, read: l.read()}
	if f.data = unsent[:min(uint64(len(unsent)), frameSize, l.allowed-l.sent)]; len(f.data) == 0 && !l.due {
		return nil, false
	}
	if !l.heard {
		f.flags |= opening
	}
	if l.shut {
		f.flags |= urgent
	}
	l.sent, l.told, l.flags, l.due = l.sent+uint64(len(f.data)), f.read, 0, false
	return f.bytes(), false
}

// run sends until the link has ended.
func (l *link) run() {
	defer close(l.ended)
	beats := time.NewTicker(beat)
	defer beats.Stop()
	for {
		for data, over := l.next(); data != nil; data, over = l.next() {
			if l.send(data); over {
				return
			}
		}
		select {
		case <-l.wake:
		case <-beats.C:
			l.mu.Lock()
			l.silence, l.due, l.asked = l.silence+1, true, false
			silent := l.silence > silentBeats
			l.mu.Unlock()
			if silent {
				l.fail(errSilent)
			}
		}
	}
}
