// Package client calls a daemon's HTTP API. Its errors are of the kinds that
// the packages control and wire declare.
package client

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

var (
	// ErrNoDaemon: nothing listens at the address, so the request had no effect.
	ErrNoDaemon = errors.New("no daemon")
	// ErrNoAnswer: the connection broke, so the request may have had its effect.
	ErrNoAnswer = errors.New("no answer")
)

// Client is safe for concurrent use.
type Client struct {
	address  string
	base     string
	token    string
	http     *http.Client
	unusable error
}

// New returns a client of the daemon at address, which is a host and port, or
// a URL. The token may be empty.
func New(address, token string) *Client { return NewSecure(address, token, nil) }

// NewSecure is New with settings for TLS, which makes https the default scheme.
// They may be nil. If their files cannot be used, every request says so.
func NewSecure(address, token string, secure *tlsconfig.Client) *Client {
	scheme := "http://"
	if secure != nil {
		scheme = "https://"
	}
	config, err := secure.Config(slog.New(slog.DiscardHandler))
	base := strings.TrimRight(address, "/")
	if strings.HasPrefix(base, ":") {
		base = "localhost" + base
	}
	if !strings.Contains(base, "://") {
		base = scheme + base
	}
	return &Client{address: address, base: base, token: strings.TrimSpace(token), unusable: err, http: &http.Client{
		Transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
			TLSClientConfig:     config,
			TLSHandshakeTimeout: 10 * time.Second,
			MaxIdleConnsPerHost: 16,
			IdleConnTimeout:     time.Minute,
		},
		// Following a redirect would turn a publish into a browse.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Close drops the connections that are not in use.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type request struct {
	method, path string
	query        url.Values
	header       http.Header
	body         []byte
}

// open sends a request, and returns the body of its answer if it succeeded.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	if c.unusable != nil {
		return nil, fmt.Errorf("cannot set up TLS to the API: %w", c.unusable)
	}
	out, err := http.NewRequestWithContext(ctx, r.method, c.base+r.path, bytes.NewReader(r.body))
	if err != nil {
		return nil, fmt.Errorf("%q is not an address such as 127.0.0.1:7070", c.address)
	}
	out.URL.RawQuery = r.query.Encode()
	if r.header != nil {
		out.Header = r.header
	}
	if c.token != "" {
		out.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(out)
	if err != nil {
		if cause, ok := errors.AsType[*net.OpError](err); ok && cause.Op == "dial" && ctx.Err() == nil {
			return nil, control.Errorf(ErrNoDaemon, "no daemon at %s (%w)", c.address, cause.Err)
		}
		if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			return nil, fmt.Errorf("the certificate at %s is not trusted (%w): name its authority in FLOWD_API_CA_FILE, and call it by a name that it has", c.address, untrusted.Err)
		}
		return nil, c.broken(errors.Unwrap(err))
	}
	if response.StatusCode/100 == 2 {
		return response.Body, nil
	}
	defer response.Body.Close()
	var failure wire.Failure
	if body, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20)); json.Unmarshal(body, &failure) != nil || failure.Code == "" {
		if bytes.Contains(body, []byte("to an HTTPS server")) {
			return nil, fmt.Errorf("%s speaks TLS: give its address as https://HOST:PORT", c.address)
		}
		if response.StatusCode == http.StatusRequestHeaderFieldsTooLarge { // net/http refuses it before flowd can say why.
			return nil, control.Errorf(control.ErrTooLarge, "the request's headers, ids and selector take more than the limit of %s", wire.MaxHead)
		}
		return nil, fmt.Errorf("%s answered %s %s with %s: is that flowd's API?", c.address, r.method, r.path, response.Status)
	}
	return nil, failure.Err()
}

func (c *Client) broken(err error) error {
	return control.Errorf(ErrNoAnswer, "no whole answer from the daemon at %s: %w", c.address, err)
}

// do sends a request, and reads its JSON answer into result, unless that is nil.
func (c *Client) do(ctx context.Context, r request, result any) error {
	return c.read(ctx, r, func(answer []byte) error {
		if result == nil {
			return nil
		}
		return json.Unmarshal(answer, result)
	})
}

// read sends a request, and gives its answer to decode.
func (c *Client) read(ctx context.Context, r request, decode func(answer []byte) error) error {
	body, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer body.Close()
	answer, err := io.ReadAll(body)
	if err == nil {
		err = decode(answer)
	}
	if err != nil {
		return c.broken(err)
	}
	return nil
}

// list yields the JSON lines of an answer. An error is the last thing it yields.
func list[Item any](ctx context.Context, c *Client, r request) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		var none Item
		body, err := c.open(ctx, r)
		if err != nil {
			yield(none, err)
			return
		}
		defer body.Close()
		for lines := bufio.NewReaderSize(body, 64<<10); ; {
			var item Item
			var failure wire.Failure
			line, err := lines.ReadString('\n')
			switch {
			case errors.Is(err, io.EOF) && len(line) == 0:
				return
			case err != nil:
				err = c.broken(err)
			case strings.HasPrefix(line, `{"error":`) && wire.Decode(line, &failure) == nil:
				err = failure.Err()
			default:
				if err = wire.Decode(line, &item); err != nil {
					err = c.broken(err)
				}
			}
			if !yield(item, err) || err != nil {
				return
			}
		}
	}
}
