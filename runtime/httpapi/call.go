package httpapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/runtime/httpapi/wire"
	"github.com/flowd/flowd/runtime/httplimit"
	"github.com/flowd/flowd/runtime/model"
)

// call is one request and its answer.
type call struct {
	w http.ResponseWriter
	r *http.Request
	// ref is the block that the path names, if it names one.
	ref   model.Ref
	query url.Values
	// held is its body, which counts among the bodies until it is answered.
	held   []byte
	bodies *httplimit.Bodies
}

func invalid(format string, args ...any) error {
	return control.Errorf(control.ErrInvalid, format, args...)
}

// parse checks the request against its route.
func (c *call) parse(route *route) (err error) {
	if route.kind != "" {
		c.ref = model.NewRef(route.kind, c.r.PathValue("name"))
	}
	if !route.body && c.r.ContentLength != 0 {
		// Many clients cannot POST without sending at least an empty object.
		body, err := c.body(1 << 10)
		if text := strings.TrimSpace(string(body)); err != nil || (text != "" && text != "{}") {
			return invalid("this request takes no body: give its parameters in the URL's query")
		}
	}
	if c.r.URL.RawQuery == "" {
		return nil
	}
	if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return invalid("the query is not percent-encoded: %w", err)
	}
	for name, values := range c.query {
		switch {
		case !slices.Contains(route.query, name):
			return invalid("there is no parameter %q; this request takes %s", name, cmp.Or(strings.Join(route.query, ", "), "none"))
		case slices.ContainsFunc(values, func(value string) bool { return strings.TrimSpace(value) == "" }):
			return invalid("the parameter %q is empty: give it a value, or leave it out", name)
		case len(values) > 1 && name != "id":
			return invalid("the parameter %q is given more than once", name)
		}
	}
	return nil
}

// body reads the request's body, or refuses one that is larger than limit.
func (c *call) body(limit api.Size) (_ []byte, err error) {
	if length := c.r.ContentLength; length < 0 || length > httplimit.Small {
		// net/http lifts the deadline at the body's end.
		_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(bodyTimeout))
	}
	if c.held, err = c.bodies.Read(c.w, c.r, int64(limit)); errors.Is(err, httplimit.ErrBusy) {
		return nil, control.Errorf(wire.ErrBusy, "%w", err)
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, control.Errorf(control.ErrTooLarge, "the body is larger than the limit of %s", limit)
	}
	if err != nil {
		return nil, invalid("the body broke off: %w", err)
	}
	return c.held, nil
}

// number reads a parameter from least to most; if it is absent, it is least.
func (c *call) number(name string, least, most int64) (int64, error) {
	if !c.query.Has(name) {
		return least, nil
	}
	value, err := strconv.ParseInt(c.query.Get(name), 10, 64)
	if err != nil || value < least || value > most {
		return 0, invalid("%s: %q is not a whole number from %d to %d", name, c.query.Get(name), least, most)
	}
	return value, nil
}

func (c *call) duration(name string, absent time.Duration, parse func(string) (time.Duration, error)) (time.Duration, error) {
	if !c.query.Has(name) {
		return absent, nil
	}
	value, err := parse(c.query.Get(name))
	if err != nil {
		return 0, invalid("%s: %w", name, err)
	}
	return value, nil
}

func (c *call) filter() control.Filter {
	return control.Filter{
		Of:           cmp.Or(c.ref, model.Ref(c.query.Get("of"))),
		Subscription: c.query.Get("subscription"),
		IDs:          c.query["id"],
		Selector:     c.query.Get("selector"),
	}
}

// begin sends the head of an answer, and returns the writer of its JSON.
func (c *call) begin(status int, contentType string) *json.Encoder {
	c.w.Header()["Content-Type"] = []string{contentType}
	c.w.WriteHeader(status)
	encoder := json.NewEncoder(c.w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// answer sends value as JSON. If that fails the caller has gone, and there is
// nobody left to tell.
func (c *call) answer(status int, value any) error {
	_ = c.begin(status, "application/json").Encode(value)
	return nil
}

// done answers a request that has no result but err.
func (c *call) done(err error) error {
	if err == nil {
		c.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (s *Server) fail(c *call, err error) {
	failure, status := s.failure(c, err)
	switch status {
	case http.StatusUnauthorized:
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		c.w.Header().Set("Retry-After", "1")
	}
	_ = c.answer(status, failure)
}

// failure returns the form of err on the wire, and logs it if it is flowd's fault.
func (s *Server) failure(c *call, err error) (wire.Failure, int) {
	failure, status := wire.NewFailure(err)
	if status == http.StatusInternalServerError && c.r.Context().Err() == nil {
		// A store that has failed gives all kinds of errors, and its own is logged.
		if why := s.readiness(); errors.Is(why, control.ErrUnavailable) {
			return wire.NewFailure(why)
		}
		s.options.Log.Error("an API request failed", "request", c.r.Pattern, "error", err)
	}
	return failure, status
}
