package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
)

// guard decides who may call the API.
type guard struct {
	// host is the name that the API was told to listen on.
	host string
	// token is a digest, so that comparing takes as long for any length.
	token    [sha256.Size]byte
	hasToken bool
	// anyHost is set where there is nothing that a token would guard.
	anyHost bool
}

func newGuard(host, token string) guard {
	// HTTP trims header values, so a token read from a file has no newline to match.
	return guard{host: host, token: sha256.Sum256([]byte(strings.TrimSpace(token))), hasToken: token != ""}
}

// admit returns why a request is refused, or nil. An open route needs no token.
func (g *guard) admit(r *http.Request, open bool) error {
	if crossOrigin(r) {
		return control.Errorf(wire.ErrForbidden, "a web page on another origin cannot call the API")
	}
	if !g.hasToken {
		// A page can point its own host name at 127.0.0.1, and so be of the same
		// origin. With a token set it gains nothing, so then any name will do.
		if !g.anyHost && !g.local(r.Host) {
			return control.Errorf(wire.ErrForbidden, "the API does not answer under the host name %q: call it as localhost or 127.0.0.1, or set api_token", r.Host)
		}
		return nil
	}
	if open {
		return nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given := sha256.Sum256([]byte(strings.TrimSpace(token)))
	if subtle.ConstantTimeCompare(given[:], g.token[:]) != 1 || !strings.EqualFold(scheme, "Bearer") {
		return control.Errorf(wire.ErrUnauthorized, "the API token is missing or wrong: send it as \"Authorization: Bearer TOKEN\", or set FLOWD_API_TOKEN for the flowd command")
	}
	return nil
}

func (g *guard) local(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	if strings.EqualFold(host, g.host) || strings.EqualFold(host, "localhost") {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback()
}

// crossOrigin covers reads too, which http.CrossOriginProtection lets pass.
func crossOrigin(r *http.Request) bool {
	if site := r.Header.Get("Sec-Fetch-Site"); site != "" && site != "same-origin" && site != "none" {
		return true
	}
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	_, host, _ := strings.Cut(origin, "://")
	return !strings.EqualFold(host, r.Host)
}
