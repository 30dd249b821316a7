// Package amqp is the connector for RabbitMQ, on amqp091-go.
package amqp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rabbitmq/amqp091-go"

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
	config := new(sdk.Config[server])
	return sdk.Plugin{
		Doc: "Reads the queues of RabbitMQ and publishes to its exchanges, over AMQP 0-9-1. " +
			"Each source and handler has a connection of its own, so a server that blocks publishers still gets acknowledgements.",
		Config: config, Handlers: []api.HandlerType{publish(config)}, Sources: []api.SourceType{consume(config)},
	}
}

type server struct {
	URL      string            `json:"url" flowd:"required,secret" doc:"As amqp://user:password@host:5672/vhost, or amqps:// for TLS. Add ?auth_mechanism=external to log in with the client's certificate, or ?heartbeat=SECONDS in place of 10."`
	Username string            `json:"username" doc:"The user, in place of the URL's."`
	Password string            `json:"password" flowd:"secret" doc:"The password, in place of the URL's. It needs no escaping."`
	TLS      *tlsconfig.Client `json:"tls" doc:"For amqps://, whom to trust in place of the system's authorities, and a certificate to show."`
}

func (s *server) Check() error {
	uri, err := amqp091.ParseURI(s.URL)
	if err != nil || sdk.StrayAt(s.URL) { // The parser's error may quote the password.
		return api.Invalid("url", "write it as amqp://user:password@host:5672/vhost or amqps://…, with special characters percent-encoded")
	}
	if s.TLS != nil && uri.Scheme != "amqps" {
		return api.Invalid("url", "with a tls block it must start with amqps://")
	}
	return s.TLS.Check()
}

type connection struct {
	*amqp091.Connection
	socket net.Conn
	// blocked is the reason for which the server takes no messages, or nil.
	blocked atomic.Pointer[string]
	// users are the goroutines that end with the connection.
	users sync.WaitGroup
}

func (s *server) connect(ctx context.Context, env api.Env) (*connection, error) {
	uri, err := amqp091.ParseURI(s.URL)
	if err != nil {
		return nil, s.Check()
	}
	config := amqp091.Config{Properties: amqp091.NewConnectionProperties()}
	config.Properties.SetClientConnectionName("flowd " + env.Owner)
	if s.Username != "" || s.Password != "" {
		config.SASL = []amqp091.Authentication{&amqp091.PlainAuth{Username: cmp.Or(s.Username, uri.Username), Password: cmp.Or(s.Password, uri.Password)}}
	}
	if s.TLS != nil {
		if config.TLSClientConfig, err = s.TLS.Config(env.Log); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, connectTime)
	defer cancel()
	address := net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("connecting to RabbitMQ: %w", err)
	}
	c, buffered := &connection{socket: socket}, sdk.Coalesce(socket)
	config.Dial = func(string, string) (net.Conn, error) { return buffered, nil }
	spare := context.AfterFunc(ctx, c.cut)
	c.Connection, err = amqp091.DialConfig(s.URL, config)
	if !spare() || err != nil {
		_ = buffered.Close()
		return nil, fmt.Errorf("connecting to RabbitMQ at %s: %w", address, cmp.Or(ctx.Err(), err))
	}
	blockings := c.NotifyBlocked(make(chan amqp091.Blocking, 1))
	c.users.Go(func() {
		for blocking := range blockings {
			if c.blocked.Store(nil); blocking.Active {
				c.blocked.Store(&blocking.Reason)
			}
		}
	})
	return c, nil
}

// cut ends every call on the connection, none of which takes a context.
func (c *connection) cut() { _ = c.socket.Close() }

func (c *connection) close() error {
	defer time.AfterFunc(closeTime, c.cut).Stop()
	_ = c.Close() // A connection that is broken is closed too.
	c.users.Wait()
	return nil
}

// channel is a channel that can say why it was closed.
type channel struct {
	*amqp091.Channel
	// cause waits for the channel's end.
	cause func() error
}

func (c *connection) open() (channel, error) {
	opened, err := c.Channel()
	if err != nil {
		return channel{}, err
	}
	closed := opened.NotifyClose(make(chan *amqp091.Error, 1))
	return channel{opened, sync.OnceValue(func() error {
		if err := <-closed; err != nil {
			return err
		}
		return errors.New("the connection was closed")
	})}, nil
}
