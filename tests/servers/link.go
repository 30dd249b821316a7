package servers

import (
	"context"
	"net"
	"sync"
)

// Link relays TCP connections to an address, and can be cut like a cable.
type Link struct {
	// Address is where it takes connections.
	Address string

	close  context.CancelFunc
	relays sync.WaitGroup

	mu sync.Mutex
	// whole is closed while bytes pass.
	whole chan struct{}
	// current ends with the connections that there are now.
	current context.Context
	reset   context.CancelFunc
}

// NewLink returns a link to a loopback address. Close ends it.
func NewLink(to string) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	l := &Link{Address: listener.Addr().String(), close: cancel, whole: make(chan struct{})}
	close(l.whole)
	l.relays.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			l.mu.Lock()
			if l.current == nil || l.current.Err() != nil {
				l.current, l.reset = context.WithCancel(ctx)
			}
			current := l.current
			l.mu.Unlock()
			l.relays.Go(func() { l.relay(current, near, to) })
		}
	})
	return l, nil
}

// Cut holds up all bytes and new connections, and tells neither end.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.whole:
		l.whole = make(chan struct{})
	default:
	}
}

// Mend lets them pass again, first those that were held up, however stale.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.whole:
	default:
		close(l.whole)
	}
}

// Reset closes the connections that there are, and drops what was held up.
func (l *Link) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reset != nil {
		l.reset()
	}
}

// Close ends the link and its connections.
func (l *Link) Close() {
	l.close()
	l.relays.Wait()
}

// passes waits until the link is whole, and says whether ctx has lasted.
func (l *Link) passes(ctx context.Context) bool {
	l.mu.Lock()
	whole := l.whole
	l.mu.Unlock()
	select {
	case <-whole:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (l *Link) relay(ctx context.Context, near net.Conn, to string) {
	defer near.Close()
	if !l.passes(ctx) {
		return
	}
	far, err := net.Dial("tcp", to)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var copies sync.WaitGroup
	for from, into := range map[net.Conn]net.Conn{near: far, far: near} {
		copies.Go(func() {
			defer cancel()
			for buffer := make([]byte, 32<<10); ; {
				n, err := from.Read(buffer)
				if !l.passes(ctx) || err != nil {
					return
				}
				if _, err := into.Write(buffer[:n]); err != nil {
					return
				}
			}
		})
	}
	<-ctx.Done()
	_, _ = near.Close(), far.Close()
	copies.Wait()
}
