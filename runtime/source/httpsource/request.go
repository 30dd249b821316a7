package httpsource

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/handler/httpheader"
	"github.com/flowd/flowd/runtime/httplimit"
)

// intake is what one request needs, in one allocation.
type intake struct {
	message api.Message
	origin  api.Origin
	batch   [1]*api.Message
}

// serve answers a request, unless r is not running.
func (r *route) serve(w http.ResponseWriter, request *http.Request, params map[string]string) bool {
	running := r.enter(w)
	if running == nil {
		return false
	}
	defer r.leave(w, running)
	in := r.admit(w, request)
	if in == nil {
		return true
	}
	defer r.port.bodies.Release(in.message.Body)
	in.origin.Params = params
	asked := in.message.Headers
	outcome := running.inlet.Call(running.ctx, in.batch[:])[0]
	r.startAnswer(w, running)
	switch {
	case outcome.Err != nil:
		writeFailure(w, outcome.Err)
	case len(outcome.Replies) > 0:
		writeReply(w, &outcome.Replies[0], asked)
	default:
		writeAccepted(w, in.message.ID)
	}
	return true
}

// admit reads a request into a message, or turns it away and returns nil.
func (r *route) admit(w http.ResponseWriter, request *http.Request) *intake {
	if reason := r.foreign(request); reason != "" {
		turnAway(w, http.StatusForbidden, reason)
		return nil
	}
	if r.verifier != nil && !r.verifier.AdmitsHeader(request.Header) {
		r.challenge(w)
		return nil
	}
	query, err := parseQuery(request.URL.RawQuery)
	if err != nil {
		turnAway(w, http.StatusBadRequest, "the query is malformed: "+err.Error())
		return nil
	}
	body, err := r.port.bodies.Read(w, request, int64(r.env.MaxMessageSize))
	if err != nil {
		r.refuseBody(w, err)
		return nil
	}
	var secret string
	if r.verifier != nil {
		if secret = r.verifier.Header; !r.verifier.AdmitsBody(request.Header, body) {
			r.port.bodies.Release(body)
			r.challenge(w)
			return nil
		}
	}
	in := &intake{origin: api.Origin{RemoteAddr: request.RemoteAddr, Method: request.Method, Path: request.URL.Path, Query: query}}
	in.message = api.Message{Body: body, Headers: httpheader.Keep(request.Header, secret), Priority: api.DefaultPriority, Origin: &in.origin}
	in.batch[0] = &in.message
	return in
}

func (r *route) challenge(w http.ResponseWriter) {
	w.Header().Set("WWW-Authenticate", r.verifier.Scheme+` realm="flowd"`)
	turnAway(w, http.StatusUnauthorized, "the "+r.verifier.Header+" header is missing or wrong")
}

func (r *route) refuseBody(w http.ResponseWriter, err error) {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		turnAway(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is larger than max_message_size, %s", r.env.MaxMessageSize))
	} else if errors.Is(err, httplimit.ErrBusy) {
		w.Header().Set("Retry-After", "1")
		turnAway(w, http.StatusServiceUnavailable, err.Error())
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		turnAway(w, http.StatusRequestTimeout, "the body did not arrive in time")
	} else {
		turnAway(w, http.StatusBadRequest, "the body is cut short or malformed")
	}
}

// foreign says why a request may be the work of another site's page, or "".
// A browser adds basic credentials and client certificates by itself, but no
// page has a token or a signature by chance.
func (r *route) foreign(request *http.Request) string {
	if r.Auth != nil && r.Auth.Basic == nil {
		return ""
	}
	origin, site := request.Header.Get("Origin"), request.Header.Get("Sec-Fetch-Site")
	if origin != "" && slices.Contains(r.AllowOrigins, origin) {
		return ""
	}
	_, originHost, _ := strings.Cut(origin, "://")
	if site != "same-origin" && site != "none" && (site != "" || origin != "" && originHost != request.Host) {
		return "a page on another origin cannot call this source; see allow_origins"
	}
	// A page whose own name has been pointed at loopback passes for the same
	// origin. It must send Origin with every method but these two.
	maybePage := origin != "" || request.Method == http.MethodGet || request.Method == http.MethodHead
	if !maybePage || r.Auth != nil || !r.port.address.IP.IsLoopback() {
		return ""
	}
	host := (&url.URL{Host: request.Host}).Hostname()
	named := func(allowed string) bool {
		return strings.EqualFold(allowed, host) || strings.EqualFold(allowed, request.Host)
	}
	if host == "" || httpheader.Loopback(host) || slices.ContainsFunc(r.AllowHosts, named) {
		return ""
	}
	return "this source does not answer under that host name; see allow_hosts"
}

func parseQuery(raw string) (map[string]string, error) {
	if raw == "" {
		return nil, nil
	}
	// A URL may hold a semicolon, but net/url refuses one that is not escaped.
	values, err := url.ParseQuery(strings.ReplaceAll(raw, ";", "%3B"))
	query := make(map[string]string, len(values))
	for name, repeats := range values {
		query[name] = strings.Join(repeats, ",")
	}
	return query, err
}
