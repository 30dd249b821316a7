// Package mqtt is the connector for brokers that speak MQTT 5, on Eclipse Paho.
package mqtt

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/plugins/sdk"
)

const (
	connectTime = 10 * time.Second
	closeTime   = 3 * time.Second
)

// Plugin returns the connector.
func Plugin() sdk.Plugin {
	config := new(sdk.Config[broker])
	return sdk.Plugin{
		Doc:    "Subscribes and publishes at a broker that speaks MQTT 5. Each source and handler has a connection of its own.",
		Config: config, Handlers: []api.HandlerType{publish(config)}, Sources: []api.SourceType{subscribe(config)},
	}
}

type broker struct {
	URL       string            `json:"url" flowd:"required,secret" doc:"As mqtt://user:password@host:1883, or mqtts:// for TLS. tcp:// and ssl:// mean the same."`
	Username  string            `json:"username" doc:"The user, in place of the URL's."`
	Password  string            `json:"password" flowd:"secret" doc:"The password, in place of the URL's. It needs no escaping."`
	KeepAlive time.Duration     `json:"keep_alive" default:"30s" min:"1s" max:"18h" doc:"How long a connection may be silent before it is tested."`
	TLS       *tlsconfig.Client `json:"tls" doc:"For mqtts://, whom to trust in place of the system's authorities, and a certificate to show."`
}

func (b *broker) Check() error {
	_, _, err := b.parse()
	return errors.Join(err, b.TLS.Check())
}

func (b *broker) parse() (parsed *url.URL, secure bool, err error) {
	parsed, err = url.Parse(b.URL)
	if err == nil && parsed.Hostname() != "" && len(parsed.Path) <= 1 && !sdk.StrayAt(b.URL) {
		switch parsed.Scheme {
		case "mqtts", "ssl":
			return parsed, true, nil
		case "mqtt", "tcp":
			if b.TLS != nil {
				return nil, false, api.Invalid("url", "with a tls block it must start with mqtts://")
			}
			return parsed, false, nil
		}
	}
	// The parser's error may quote the password.
	return nil, false, api.Invalid("url", "write it as mqtt://user:password@host:1883 or mqtts://…, with special characters percent-encoded")
}

// newClientID returns an id of 23 letters and digits, which every broker must take.
func newClientID() string { return "flowd" + rand.Text()[:18] }

type connection struct {
	client  *paho.Client
	window  *window
	socket  net.Conn
	connack *paho.Connack
	// waiters counts those that await packets, and have none to send.
	waiters atomic.Int32
	// life ends with the connection, and its cause says why.
	life context.Context
	end  context.CancelCauseFunc
}

// connect logs in with hello. Messages go to deliveries, which may be nil.
func (b *broker) connect(ctx context.Context, env api.Env, hello *paho.Connect, deliveries chan<- *paho.Publish) (*connection, error) {
	parsed, secure, err := b.parse()
	if err != nil {
		return nil, err
	}
	password, _ := parsed.User.Password()
	hello.Username, hello.Password = cmp.Or(b.Username, parsed.User.Username()), []byte(cmp.Or(b.Password, password))
	hello.UsernameFlag, hello.PasswordFlag = hello.Username != "", len(hello.Password) > 0
	hello.KeepAlive = uint16(b.KeepAlive.Seconds())

	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	c := new(connection)
	if deliveries != nil {
		c.waiters.Add(1)
	}
	socket, err := b.dial(ctx, env, parsed, secure, &c.waiters)
	if err != nil {
		return nil, fmt.Errorf("connecting to the MQTT broker: %w", err)
	}
	c.socket = packets.NewThreadSafeConn(sdk.Coalesce(socket))
	c.window = newWindow(c.socket)
	c.life, c.end = context.WithCancelCause(context.Background())
	c.client = paho.NewClient(paho.ClientConfig{
		Conn: c.socket, Session: c.window,
		OnClientError:      func(err error) { c.end(fmt.Errorf("the connection to the broker was lost: %w", err)) },
		OnServerDisconnect: func(d *paho.Disconnect) { c.end(&refusal{"the broker closed the connection", d.ReasonCode}) },
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(received paho.PublishReceived) (bool, error) {
			select {
			case deliveries <- received.Packet:
			case <-c.life.Done():
			}
			return true, nil
		}},
	})
	if c.connack, err = c.client.Connect(ctx, hello); err != nil {
		if c.connack != nil && c.connack.ReasonCode >= firstFailure {
			err = &refusal{"it refused", c.connack.ReasonCode}
		}
		return nil, fmt.Errorf("connecting to the broker at %s with MQTT 5: %w", parsed.Host, err)
	}
	c.window.open(c.connack.Properties.ReceiveMaximum)
	return c, nil
}

func (b *broker) dial(ctx context.Context, env api.Env, parsed *url.URL, secure bool, waiters *atomic.Int32) (net.Conn, error) {
	config, err := b.TLS.Config(env.Log)
	if err != nil {
		return nil, err
	}
	port := "1883"
	if secure {
		port = "8883"
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), port)))
	if err != nil {
		return nil, err
	}
	if socket = quickAcks(socket, waiters); !secure {
		return socket, nil
	}
	config.ServerName = cmp.Or(config.ServerName, parsed.Hostname())
	secured := tls.Client(socket, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return secured, nil
}

// close lets the broker hang up first. A socket that is closed with messages
// unread is reset, and the broker may then miss the last acknowledgements.
func (c *connection) close() error {
	c.end(errors.New("the connection was closed"))
	defer time.AfterFunc(closeTime, c.cut).Stop()
	_, _ = (&packets.Disconnect{Properties: &packets.Properties{}}).WriteTo(c.socket) // It may be broken already.
	<-c.client.Done()
	return c.window.Close()
}

func (c *connection) cut() { _ = c.socket.Close() }
