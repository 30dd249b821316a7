// Package httpheader decides which HTTP headers belong to a message, and which
// only to the connection or the caller. The http source and handler share it.
package httpheader

import (
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/codec"
)

// HopByHop reports whether the header of this canonical name is about one
// connection, or about how a body is framed on it.
func HopByHop(name string) bool {
	switch name {
	case "Connection", "Content-Length", "Expect", "Http2-Settings", "Keep-Alive", "Proxy-Authenticate",
		"Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return true
	}
	return false
}

// Credential reports whether the header of this canonical name is known to
// carry a secret. Names that merely end in -Token or -Key are no such thing:
// page cursors and idempotency keys are spelled so.
func Credential(name string) bool {
	switch name {
	case "Cookie", "Set-Cookie", "Private-Token", "X-Gitlab-Token", "X-Vault-Token", "X-Csrf-Token", "X-Xsrf-Token",
		"X-Functions-Key", "Ocp-Apim-Subscription-Key":
		return true
	}
	for _, ending := range [...]string{
		"Authorization", "Api-Key", "Apikey", "Api-Token", "Auth-Token", "Access-Token", "Security-Token",
		"Secret-Token", "Session-Token", "Jwt-Assertion", "Secret", "Password",
	} {
		if strings.HasSuffix(name, ending) {
			return true
		}
	}
	return false
}

// Keep returns the headers that a message takes from a request or response,
// sorted by name, with repeats joined by commas. It leaves out hop-by-hop
// headers, credentials, and the one whose canonical name is secret.
func Keep(header http.Header, secret string) api.Headers {
	kept := make(api.Headers, 0, len(header))
	connection := header["Connection"]
	for name, values := range header {
		if name != secret && !HopByHop(name) && !Credential(name) && !httpguts.HeaderValuesContainsToken(connection, name) {
			kept = append(kept, api.Header{Name: name, Value: strings.Join(values, ", ")})
		}
	}
	slices.SortFunc(kept, func(a, b api.Header) int { return strings.Compare(a.Name, b.Name) })
	return kept
}

// JSON is the content type of JSON.
const JSON = "application/json"

// ContentType returns a type for a body that was given none. It is never one
// that a browser would run.
func ContentType(body []byte) string {
	switch {
	case !utf8.Valid(body):
		return "application/octet-stream"
	case codec.IsJSON(body):
		return JSON
	}
	return "text/plain; charset=utf-8"
}

// maxRetryAfter keeps one mistaken answer from halting a flow for days.
const maxRetryAfter = time.Hour

// RetryAfter returns the wait that a response asks for, or 0.
func RetryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if moment, err := http.ParseTime(text); err == nil {
		return min(max(time.Until(moment), 0), maxRetryAfter)
	}
	return 0
}

// Loopback reports whether a host, given with no port, can only be this machine.
func Loopback(host string) bool {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.IsLoopback() || address.IsUnspecified()
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	return host == "localhost" || strings.HasSuffix(host, ".localhost")
}

// Method returns the method in upper case, and whether flowd can use it.
func Method(name string) (string, bool) {
	name = strings.ToUpper(name)
	return name, httpguts.ValidHeaderFieldName(name) && name != http.MethodConnect
}
