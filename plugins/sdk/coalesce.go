package sdk

import (
	"bufio"
	"net"
	"sync"
	"time"
)

const (
	// coalesceLimit is how many bytes may wait before a Write does.
	coalesceLimit = 256 << 10
	// flushTime bounds the writing of what waits when the connection is closed.
	flushTime = time.Second
)

// Coalesce buffers a connection, for a client library that makes a system call
// or several for each message. Writes return at once, and all that came during
// one system call goes out with the next; nothing waits for a timer. A write
// that fails closes the connection, so that its reader learns of it.
func Coalesce(conn net.Conn) net.Conn {
	c := &coalesced{Conn: conn, reader: bufio.NewReaderSize(conn, 64<<10)}
	c.changed.L = &c.mu
	c.flushing.Go(c.flush)
	return c
}

type coalesced struct {
	net.Conn
	reader   *bufio.Reader
	flushing sync.WaitGroup

	mu      sync.Mutex
	changed sync.Cond
	waiting []byte
	err     error // Why no more is taken.
}

func (c *coalesced) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *coalesced) Write(p []byte) (written int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for written < len(p) && c.err == nil {
		n := min(len(p)-written, coalesceLimit-len(c.waiting))
		if n == 0 {
			c.changed.Wait()
			continue
		}
		c.waiting, written = append(c.waiting, p[written:written+n]...), written+n
		c.changed.Broadcast()
	}
	return written, c.err
}

func (c *coalesced) flush() {
	defer c.Conn.Close()
	for chunk := c.take(nil); len(chunk) > 0; chunk = c.take(chunk) {
		if _, err := c.Conn.Write(chunk); err != nil {
			c.refuse(err)
			return
		}
	}
}

// take swaps spare for what is waiting. That is empty only at the end.
func (c *coalesced) take(spare []byte) (chunk []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.waiting) == 0 && c.err == nil {
		c.changed.Wait()
	}
	chunk, c.waiting = c.waiting, spare[:0]
	c.changed.Broadcast()
	return chunk
}

func (c *coalesced) refuse(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = err
	}
	c.changed.Broadcast()
}

func (c *coalesced) Close() error {
	c.refuse(net.ErrClosed)
	defer time.AfterFunc(flushTime, func() { _ = c.Conn.Close() }).Stop()
	c.flushing.Wait()
	return nil
}
