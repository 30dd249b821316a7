package remote

import (
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"
)

// switchboard has a daemon's links. Each end of one has a subject of its own,
// below the daemon's, which it gives as the reply subject of all that it sends.
type switchboard struct {
	publish      func(subject, reply string, data []byte) error
	prefix, self string
	accepted     chan io.ReadWriteCloser
	running      sync.WaitGroup

	mu sync.Mutex
	// links is nil once it is closed.
	links map[string]*link
}

func newSwitchboard(prefix, self string, publish func(subject, reply string, data []byte) error) *switchboard {
	return &switchboard{publish: publish, prefix: prefix, self: self, accepted: make(chan io.ReadWriteCloser, 256), links: map[string]*link{}}
}

// listen takes in the frames that come on a connection.
func (s *switchboard) listen(conn *nats.Conn) error {
	subscription, err := conn.Subscribe(s.prefix+s.self+".*", func(m *nats.Msg) { s.receive(m.Subject, m.Reply, m.Data) })
	if err != nil {
		return err
	}
	// Each link's window bounds what can be waiting.
	return subscription.SetPendingLimits(-1, -1)
}

func (s *switchboard) Self() string                     { return s.self }
func (s *switchboard) Links() <-chan io.ReadWriteCloser { return s.accepted }

func (s *switchboard) Dial(daemon string) io.ReadWriteCloser {
	id := nuid.Next()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.add(s.prefix+s.self+"."+id+"-from", s.prefix+daemon+"."+id, true)
}

func (s *switchboard) add(own, other string, dialled bool) *link {
	// A frame that cannot be sent is as one that is lost.
	l := newLink(dialled, func(data []byte) { _ = s.publish(other, own, data) })
	if s.links == nil {
		l.fail(io.ErrClosedPipe)
		return l
	}
	s.links[own] = l
	s.running.Go(func() {
		l.run()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.links, own)
	})
	return l
}

func (s *switchboard) receive(own, other string, data []byte) {
	f, ok := readFrame(data)
	if !ok {
		return // As when the server says that nobody listens.
	}
	s.mu.Lock()
	l := s.links[own]
	if l == nil && f.flags&opening != 0 && len(s.accepted) < cap(s.accepted) {
		l = s.add(own, other, false)
		s.accepted <- l
	}
	s.mu.Unlock()
	if l != nil {
		l.receive(f)
	} else if f.flags&reset == 0 {
		_ = s.publish(other, own, frame{flags: reset}.bytes())
	}
}

func (s *switchboard) close() {
	s.mu.Lock()
	links := slices.Collect(maps.Values(s.links))
	s.links = nil
	s.mu.Unlock()
	for _, l := range links {
		l.fail(io.ErrClosedPipe)
	}
	s.running.Wait()
}
