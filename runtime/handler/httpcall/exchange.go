package httpcall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/flowd/flowd/runtime/auth"
)

const (
	maxRedirects = 5
	// maxDrain is the most that is read of an unwanted body to save its connection.
	maxDrain = 64 << 10
)

// exchange is one message's request, as it stands after any redirects.
type exchange struct {
	method string
	url    *url.URL
	header http.Header
	body   []byte
	// credential is the one that was last sent.
	credential auth.Credential
	// abroad is set for good once a redirect has left the first host.
	abroad bool
}

func (x *exchange) reads() bool { return x.method == http.MethodGet || x.method == http.MethodHead }

// describe names the request in err, without its query and user info.
func (x *exchange) describe(err error) error {
	return fmt.Errorf("%s %s://%s%.200s: %w", x.method, x.url.Scheme, x.url.Host, x.url.EscapedPath(), err)
}

// follow sends the request until it has a final response: again after a
// redirect, and once more with a new token after a 401.
func (c *caller) follow(ctx context.Context, s *settings, x *exchange) (*http.Response, error) {
	for redirects, renewed := 0, false; ; {
		response, err := c.send(ctx, x)
		if err != nil {
			return nil, err
		}
		switch status := response.StatusCode; {
		case status == http.StatusUnauthorized && !renewed && !x.abroad && c.signer != nil && c.signer.Refused(x.credential):
			renewed = true
		case isRedirect(status) && !s.listed(status):
			if redirects++; redirects > maxRedirects {
				err = fmt.Errorf("gave up after %d redirects", maxRedirects)
			} else if err = x.redirect(response, c.hosts); err != nil {
				err = fmt.Errorf("%s: %w", statusText(status), err)
			}
		default:
			return response, nil
		}
		_, _ = io.CopyN(io.Discard, response.Body, maxDrain)
		response.Body.Close()
		if err != nil {
			return nil, err
		}
	}
}

func (c *caller) send(ctx context.Context, x *exchange) (response *http.Response, err error) {
	// The transport may still be reading an earlier request's header.
	header := x.header.Clone()
	request := &http.Request{Method: x.method, URL: x.url, Host: header.Get("Host"), Header: header, ContentLength: int64(len(x.body))}
	if body := x.body; len(body) > 0 {
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		request.Body, _ = request.GetBody()
	}
	transport := c.home
	switch user := x.url.User; {
	case x.abroad:
		transport = c.abroad
	case c.signer != nil:
		if x.credential, err = c.signer.Sign(ctx, x.body); err != nil {
			return nil, err
		}
		header.Set(x.credential.Header, x.credential.Scheme+x.credential.Token)
	case user != nil && header["Authorization"] == nil:
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
		x.credential.Token = strings.TrimPrefix(header.Get("Authorization"), "Basic ")
	}
	var connected atomic.Bool
	trace := &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}
	if response, err = transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, trace))); err != nil {
		return nil, broken(err, connected.Load())
	}
	return response, nil
}

func isRedirect(status int) bool {
	switch status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return true
	}
	return false
}

// redirect points x where the response says, if that is safe.
func (x *exchange) redirect(response *http.Response, hosts hostList) error {
	next, err := response.Location()
	if err != nil || next.Scheme != "http" && next.Scheme != "https" {
		return errors.New("the redirect has no http or https Location")
	}
	sameName := strings.EqualFold(next.Hostname(), x.url.Hostname())
	upgrade := portOf(x.url) == "80" && portOf(next) == "443" && next.Scheme == "https"
	sameHost := sameName && (portOf(next) == portOf(x.url) || upgrade)
	switch {
	case !x.reads() && response.StatusCode < http.StatusTemporaryRedirect:
		return fmt.Errorf("the redirect to %.200q would turn %s into GET; correct the url, or add the status to accept",
			next.Scheme+"://"+next.Host+next.Path, x.method)
	case x.url.Scheme == "https" && next.Scheme == "http":
		return errors.New("the redirect leads from https to plain http")
	case !sameHost && !hosts.allows(next, portOf(next) == defaultPort(next)):
		return fmt.Errorf("the redirect leads to %.100q, which is not in allow_hosts", next.Host)
	}
	next.User = x.url.User
	if !sameHost {
		// Any header that the flow gave may be a credential.
		x.abroad, next.User = true, nil
		for name := range x.header {
			if name != "Content-Type" && name != "Content-Encoding" && name != "Accept" && name != "User-Agent" {
				delete(x.header, name)
			}
		}
	}
	x.url = next
	return nil
}
