package output

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/runtime/codec"
)

const (
	connectTimeout = 10 * time.Second
	// probation is how long a new connection is watched for a refusal, on top
	// of the time that it took to make. A proxy with nothing behind it, a full
	// server, and TLS 1.3 with a bad client certificate all accept first.
	probation = 25 * time.Millisecond
	// farewell is how long a closing handler waits for its peer to close too.
	farewell = time.Second
)

type socketSettings struct {
	Address string            `json:"address" flowd:"required,fixed" doc:"The host and port to write to, such as logs.internal:5140."`
	Network string            `json:"network" default:"tcp" enum:"tcp,udp" flowd:"fixed" doc:"Over udp, each message is one datagram."`
	Codec   codec.Config      `json:"codec" flowd:"choice" default:"lines" doc:"How messages are framed."`
	TLS     *tlsconfig.Client `json:"tls" doc:"Connects with TLS. An empty block trusts the system's authorities."`
}

func (s *socketSettings) Check() error {
	problems := []error{s.Codec.Check(), s.TLS.Check()}
	host, service, _ := net.SplitHostPort(s.Address) // It gives no host with an error.
	if port, _ := net.LookupPort(s.Network, service); host == "" || port == 0 {
		problems = append(problems, api.Invalid("address", "%q is not a host and port such as \"127.0.0.1:9000\"", s.Address))
	}
	if s.TLS != nil && s.Network == "udp" {
		problems = append(problems, api.Invalid("tls", "there is no TLS over udp; remove the block, or set network = \"tcp\""))
	}
	return errors.Join(problems...)
}

// Socket returns the socket handler.
func Socket() api.HandlerType {
	return api.HandlerOf(api.Spec{
		Name: "socket",
		Doc: "Writes the message to a TCP or UDP peer, and passes it on. It keeps one connection, and makes it again when it breaks. " +
			"While the peer is away, messages wait and spend no attempt.",
	}, newSender)
}

func newSender(_ context.Context, env api.Env, settings *socketSettings) (s *sender, err error) {
	s = &sender{socketSettings: *settings, probation: probation, turn: newTurn()}
	if s.codec, err = codec.New(settings.Codec, env.MaxMessageSize); err == nil && settings.TLS != nil {
		s.secure, err = settings.TLS.Config(env.Log)
	}
	return s, err
}

// sender is a running socket handler.
type sender struct {
	socketSettings
	codec     *codec.Codec
	secure    *tls.Config
	probation time.Duration
	// turn guards link, which is nil until the first message.
	turn turn
	link *link
}

// link is one connection. What the peer sends on it is read and dropped, which
// is how its end is noticed before a message is written into the void.
type link struct {
	conn    net.Conn
	encoder *codec.Encoder
	// ended is closed once cause is set.
	ended chan struct{}
	cause error
	// trial is how long to watch for a refusal, until that has been done.
	trial time.Duration
}

func (s *sender) Process(ctx context.Context, settings *socketSettings, message *api.Message) error {
	return processOne(ctx, s, settings, message)
}

func (s *sender) ProcessBatch(ctx context.Context, items []api.Item[socketSettings]) {
	batch := pointers(items)
	if err := s.send(ctx, batch); err != nil {
		fail(batch, fmt.Errorf("writing to %s: %w", s.Address, err))
	}
}

func (s *sender) send(ctx context.Context, batch []*api.Item[socketSettings]) error {
	if err := s.turn.take(ctx); err != nil {
		return api.Unavailability(err, 0)
	}
	l, err := s.connect(ctx)
	if err != nil {
		s.turn.give()
		return api.Unavailability(err, 0)
	}
	if s.Network == "udp" {
		defer s.turn.give()
		return s.sendDatagrams(ctx, l, batch)
	}
	// To give up on a slow peer in the middle of a frame would tear that frame.
	frames := encode(l.encoder, nil, batch)
	err = s.turn.finish(ctx, func() error {
		_, err := l.conn.Write(frames)
		if err != nil {
			l.close()
		}
		return err
	})
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return api.Unavailability(err, 0)
	}
	return api.Ambiguity(err)
}

func (s *sender) sendDatagrams(ctx context.Context, l *link, batch []*api.Item[socketSettings]) error {
	var framed []byte
	for _, item := range batch {
		if framed, item.Err = s.codec.NewEncoder().Append(framed[:0], item.Message.Body); item.Err != nil {
			continue
		}
		_, err := l.conn.Write(framed)
		if errors.Is(err, syscall.EMSGSIZE) {
			item.Err = api.Reject(fmt.Errorf("%d bytes are too many for one datagram; use tcp", len(framed)))
			continue
		}
		if err == nil {
			err = l.prove(ctx) // Only a datagram can draw a refusal.
		}
		if err != nil {
			l.close()
			return api.Unavailability(err, 0)
		}
	}
	return nil
}

// connect returns the link, which it makes anew if it has ended.
func (s *sender) connect(ctx context.Context) (*link, error) {
	if s.link != nil {
		select {
		case <-s.link.ended:
			s.link.close()
		default:
			return s.link, nil
		}
	}
	began := time.Now()
	plain := &net.Dialer{Timeout: connectTimeout}
	dial := plain.DialContext
	if s.secure != nil {
		dial = (&tls.Dialer{NetDialer: plain, Config: s.secure}).DialContext
	}
	conn, err := dial(ctx, s.Network, s.Address)
	if err != nil {
		return nil, err
	}
	l := &link{conn: conn, encoder: s.codec.NewEncoder(), ended: make(chan struct{}), trial: s.probation + time.Since(began)}
	go func() {
		defer close(l.ended)
		if _, l.cause = io.Copy(io.Discard, conn); l.cause == nil {
			l.cause = errors.New("the peer closed the connection")
		}
	}()
	if s.link = l; s.Network == "tcp" {
		if err = l.prove(ctx); err != nil {
			l.close()
		}
	}
	return l, err
}

// prove waits, the first time, to see whether the peer turns the link away.
func (l *link) prove(ctx context.Context) error {
	if l.trial == 0 {
		return nil
	}
	select {
	case <-l.ended:
		return l.cause
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(l.trial):
		l.trial = 0
		return nil
	}
}

func (l *link) close() {
	_ = l.conn.Close() // It may have been closed before.
	<-l.ended
}

// Close lets the peer read to the end first: to close with its bytes unread
// would reset the connection, and lose what is still on its way.
func (s *sender) Close() error {
	if s.link == nil {
		return nil
	}
	if stream, ok := s.link.conn.(interface{ CloseWrite() error }); ok && s.link.conn.SetDeadline(time.Now().Add(farewell)) == nil {
		s.turn <- struct{}{} // A write that was left to finish has until the deadline.
		_ = stream.CloseWrite()
		<-s.link.ended
	}
	s.link.close()
	return nil
}
