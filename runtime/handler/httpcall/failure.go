package httpcall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/handler/httpheader"
)

func (s *settings) checkStatuses() error {
	seen := map[int]string{}
	names := []string{"accept", "reject", "unavailable"}
	for i, list := range [][]int{s.Accept, s.Reject, s.Unavailable} {
		for _, status := range list {
			if status < 200 || status > 599 {
				return api.Invalid(names[i], "%d is not a status from 200 to 599", status)
			}
			if other, ok := seen[status]; ok && other != names[i] {
				return api.Invalid(names[i], "%d is in %s too; keep it in one list", status, other)
			}
			seen[status] = names[i]
		}
	}
	return nil
}

// listed reports whether the flow says what status means.
func (s *settings) listed(status int) bool {
	return slices.Contains(s.Accept, status) || slices.Contains(s.Reject, status) || slices.Contains(s.Unavailable, status)
}

func (s *settings) accepts(status int) bool {
	return slices.Contains(s.Accept, status) || status/100 == 2 && !s.listed(status)
}

func (s *settings) kindOf(status int) api.FailureKind {
	switch {
	case slices.Contains(s.Reject, status):
		return api.Rejected
	case slices.Contains(s.Unavailable, status):
		return api.Unavailable
	}
	switch status {
	case http.StatusBadRequest, http.StatusGone, http.StatusRequestEntityTooLarge, http.StatusRequestURITooLong,
		http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity, http.StatusRequestHeaderFieldsTooLarge:
		return api.Rejected
	case http.StatusTooManyRequests, http.StatusProxyAuthRequired:
		return api.Unavailable
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return api.Ambiguous
	}
	return api.Failed
}

func statusText(status int) string {
	return strings.TrimSpace(fmt.Sprintf("%d %s", status, http.StatusText(status)))
}

// refusal is the failure for a response that is not accepted.
func (s *settings) refusal(response *http.Response, x *exchange) error {
	text := statusText(response.StatusCode)
	if response.StatusCode >= http.StatusOK { // After 101 the body is the connection, and no deadline ends a read.
		start, _ := io.ReadAll(io.LimitReader(response.Body, maxDrain)) // The status stands even if the body breaks off.
		if excerpt := strings.TrimSpace(x.scrub(string(start))); excerpt != "" {
			text = fmt.Sprintf("%s: %#.200q", text, excerpt)
		}
	}
	return &api.Failure{Kind: s.kindOf(response.StatusCode), Err: errors.New(text), RetryAfter: httpheader.RetryAfter(response.Header)}
}

// scrub hides the request's query and credentials in a response that repeats them.
func (x *exchange) scrub(text string) string {
	const shortestSecret = 8 // Hiding shorter values would garble ordinary words.
	password, _ := x.url.User.Password()
	secrets := []string{x.url.RawQuery, x.credential.Token, password}
	for pair := range strings.SplitSeq(x.url.RawQuery, "&") {
		_, value, _ := strings.Cut(pair, "=")
		plain, _ := url.QueryUnescape(value)
		secrets = append(secrets, value, plain)
	}
	for name, values := range x.header {
		if httpheader.Credential(name) {
			secrets = append(secrets, values[0][strings.LastIndexByte(values[0], ' ')+1:])
		}
	}
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, "[hidden]")
		}
	}
	return text
}

// broken gives its kind to an exchange that ended with no whole response. With
// no connection the server never saw the message, which so cannot be at fault.
func broken(err error, connected bool) error {
	// Under TLS 1.3 a client hears only after its handshake that its certificate was refused.
	failed, _ := errors.AsType[*net.OpError](err)
	if !connected || errors.Is(err, context.Canceled) || failed != nil && failed.Op == "remote error" {
		return api.Unavailability(err, 0)
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the server closed the connection without an answer")
	}
	return api.Ambiguity(err)
}
