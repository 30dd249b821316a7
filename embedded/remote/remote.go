// Package remote is a broker.Fleet on a NATS cluster that others run. The
// streams are JetStream's, the lease is a key in a bucket, and links between
// daemons are made of plain NATS messages.
package remote

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/flowd/flowd/runtime/broker"
)

// oldest is the major and minor version that a server must have.
var oldest = []int{2, 15}

// Options say where the cluster is, and how to get in.
type Options struct {
	URLs      []string
	Namespace string
	// Replicas is 0 for three, or for one on a server that stands alone.
	Replicas int
	// At most one of the files, User and Token is set.
	CredentialsFile, NKeyFile string
	User, Password, Token     string
	// TLS is nil unless it is required.
	TLS *tls.Config
	// MonitorURLs are the servers' HTTP monitoring addresses.
	MonitorURLs []string
	Log         *slog.Logger
}

// Cluster is a connection to the servers.
type Cluster struct {
	*switchboard
	options Options
	trunk   atomic.Pointer[trunk]
	health  health

	ctx     context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

var _ broker.Fleet = (*Cluster)(nil)

// Connect waits for servers that are out of reach. It fails if they refuse
// flowd, or are too old.
func Connect(ctx context.Context, options Options) (*Cluster, error) {
	c := &Cluster{options: options}
	c.ctx, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.switchboard = newSwitchboard("flowd."+options.Namespace+".daemon.", newName(), func(subject, reply string, data []byte) error {
		if t := c.trunk.Load(); t != nil {
			return t.signals.PublishRequest(subject, reply, data)
		}
		return nats.ErrDisconnected
	})
	if err := c.lay(ctx); err != nil {
		c.Close()
		return nil, err
	}
	c.workers.Go(c.keepAsking)
	c.workers.Go(c.keepTrunk)
	return c, nil
}

var unfit = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// newName returns one that tells people which process it is.
func newName() string {
	host, _ := os.Hostname()
	host, _, _ = strings.Cut(host, ".")
	return fmt.Sprintf("%s-%d-%s", unfit.ReplaceAllString(host, "_"), os.Getpid(), strings.ToLower(rand.Text()[:6]))
}

func (c *Cluster) connect(ctx context.Context, reports bool, forbid, closed func(error)) (*nats.Conn, error) {
	o := c.options
	settings := []nats.Option{
		nats.Name("flowd " + c.self), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(200 * time.Millisecond),
		// Whoever sends, sends again. A silent server is left before a link gives up.
		nats.ReconnectBufSize(-1), nats.PingInterval(500 * time.Millisecond), nats.MaxPingsOutstanding(3), nats.FlusherTimeout(2 * time.Second),
		nats.UserInfo(o.User, o.Password), nats.Token(o.Token), nats.NoCallbacksAfterClientClose(),
		nats.ClosedHandler(func(conn *nats.Conn) {
			closed(fmt.Errorf("a NATS server has ended the connection: %w", conn.LastError()))
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if o.Log.Error("NATS reports an error", "error", err); errors.Is(err, nats.ErrPermissionViolation) {
				forbid(err)
			}
		}),
	}
	if reports {
		settings = append(settings,
			nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { o.Log.Warn("lost the NATS server, and looks for another", "error", err) }),
			nats.ReconnectHandler(func(conn *nats.Conn) { o.Log.Info("connected to NATS again", "server", conn.ConnectedServerName()) }))
	}
	if o.TLS != nil {
		settings = append(settings, nats.Secure(o.TLS))
	}
	if o.CredentialsFile != "" {
		settings = append(settings, nats.UserCredentials(o.CredentialsFile))
	}
	if o.NKeyFile != "" {
		key, err := nats.NkeyOptionFromSeed(o.NKeyFile)
		if err != nil {
			return nil, err
		}
		settings = append(settings, key)
	}
	for pause := 100 * time.Millisecond; ; pause = min(2*pause, 2*time.Second) {
		conn, err := nats.Connect(strings.Join(o.URLs, ","), settings...)
		if err == nil {
			return conn, checkServer(conn)
		}
		if !outOfReach(err) {
			return nil, err
		}
		o.Log.Warn("cannot reach NATS, and tries again", "error", err)
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func outOfReach(err error) bool {
	if failed, is := errors.AsType[*net.OpError](err); is {
		return failed.Op != "remote error" // That is a TLS alert.
	}
	_, unknownHost := errors.AsType[*net.DNSError](err)
	return unknownHost || errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF) || errors.Is(err, os.ErrDeadlineExceeded)
}

func checkServer(conn *nats.Conn) error {
	const leastPayload = 256 << 10
	version := make([]int, 2)
	_, _ = fmt.Sscanf(conn.ConnectedServerVersion(), "%d.%d", &version[0], &version[1]) // What cannot be read is too old.
	switch {
	case slices.Compare(version, oldest) < 0:
		return fmt.Errorf("the server has version %s, and flowd needs %d.%d or later", conn.ConnectedServerVersion(), oldest[0], oldest[1])
	case conn.MaxPayload() < leastPayload:
		return fmt.Errorf("the server's max_payload is %d bytes, and flowd needs %d or more", conn.MaxPayload(), leastPayload)
	}
	return nil
}

// Close ends the links and the connections. A term must have been released.
func (c *Cluster) Close() {
	c.stop()
	c.close()
	c.workers.Wait()
	if t := c.trunk.Load(); t != nil {
		t.close()
	}
}
