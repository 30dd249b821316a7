// Package httpcall is the http handler. It makes a request for each message,
// and the response becomes the message, or a failure of the kind that tells
// the container whose fault it was.
package httpcall

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
	"github.com/flowd/flowd/runtime/auth"
	"github.com/flowd/flowd/runtime/handler/httpheader"
)

type settings struct {
	URL         api.Template       `json:"url" flowd:"required" doc:"Where to send the request. Parts that come from the message are escaped for their place, and choose the host only among allow_hosts."`
	AllowHosts  []string           `json:"allow_hosts" flowd:"fixed" doc:"The hosts that a message or a redirect may choose: api.example.com, *.example.com, 10.0.0.5:8080, or app:* for any port."`
	Method      string             `json:"method" default:"POST" doc:"The request's method."`
	Headers     map[string]*string `json:"headers" doc:"The request's headers; a null one is left out. The message's own headers are not sent."`
	Body        json.RawMessage    `json:"body" excludes:"text" doc:"A value to send as JSON. The default is the payload, or nothing for GET and HEAD."`
	Text        *string            `json:"text" excludes:"body" doc:"Text to send as it is, in place of the payload."`
	Accept      []int              `json:"accept" flowd:"fixed" doc:"More statuses that are a success, besides 200 to 299."`
	Reject      []int              `json:"reject" flowd:"fixed" doc:"More statuses that make a dead letter at once, besides 400, 410, 413, 414, 415, 422 and 431."`
	Unavailable []int              `json:"unavailable" flowd:"fixed" doc:"More statuses that mean the service is away and spend no attempt, besides 429."`
	Auth        *auth.Outbound     `json:"auth" flowd:"choice" doc:"The credentials to send."`
	TLS         *tlsconfig.Client  `json:"tls" doc:"The authorities to trust and the certificate to show, for https."`
}

// Check finds what is wrong with the fixed settings.
func (s *settings) Check() error {
	hosts, err := parseHosts(s.AllowHosts)
	if err == nil {
		err = checkOutline(s.URL, hosts)
	}
	var badMethod error
	if s.Method != "" { // It is empty when it is per message.
		_, badMethod = s.method()
	}
	_, badHeader := s.header()
	return errors.Join(err, badMethod, badHeader, s.checkStatuses(), s.Auth.Check(), s.TLS.Check())
}

func (s *settings) method() (string, error) {
	method, ok := httpheader.Method(s.Method)
	if !ok {
		return "", api.Invalid("method", "%.40q is not a method such as \"GET\" or \"POST\"", s.Method)
	}
	return method, nil
}

func (s *settings) header() (http.Header, error) {
	header := make(http.Header, len(s.Headers)+3)
	header["User-Agent"] = []string{"flowd"}
	for name, value := range s.Headers {
		if value == nil {
			continue
		}
		// A token read from a file ends in a line break.
		text := strings.Trim(*value, " \t\r\n")
		if !httpguts.ValidHeaderFieldName(name) {
			return nil, api.Invalid("headers", "%.100q is not a header's name", name)
		}
		if name = http.CanonicalHeaderKey(name); !httpguts.ValidHeaderFieldValue(text) || name == "Host" && !httpguts.ValidHostHeader(text) {
			return nil, api.Invalid("headers", "the value of %s holds a line break, or another character that it cannot carry", name)
		}
		if !httpheader.HopByHop(name) {
			header[name] = []string{text}
		}
	}
	return header, nil
}

// addTraceContext passes the trace on, unless headers names traceparent itself.
func (s *settings) addTraceContext(header http.Header, message *api.Message) {
	for name := range s.Headers {
		if strings.EqualFold(name, api.HeaderTraceParent) {
			return
		}
	}
	for name, value := range message.TraceContext() {
		if header.Get(name) == "" {
			header.Set(name, value)
		}
	}
}

// Type returns the http handler.
func Type() api.HandlerType {
	return api.HandlerOf(api.Spec{
		Name: "http",
		Doc: "Makes an HTTP request, whose response becomes the message. It acts at once, so a retry repeats it. " +
			"Use `into` to keep the message and read the response as `result.NAME`.",
	}, start)
}

type caller struct {
	*transports
	hosts  hostList
	signer *auth.Signer
	limit  api.Size
	traced bool
	// fixed is the target, if no part of it is per message.
	fixed *target
}

func start(_ context.Context, env api.Env, s *settings) (*caller, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	secure, err := s.TLS.Config(env.Log)
	if err != nil {
		return nil, err
	}
	c := &caller{transports: newTransports(secure), limit: env.MaxMessageSize, traced: env.Tracing}
	c.signer = s.Auth.Signer(c.tokens)
	if len(s.URL) == 1 {
		if c.fixed, err = render(s.URL); err != nil {
			return nil, err
		}
	}
	c.hosts, err = parseHosts(s.AllowHosts)
	return c, err
}

func (c *caller) Process(ctx context.Context, s *settings, message *api.Message) error {
	x, err := c.prepare(s, message.Body)
	if err != nil {
		return api.Reject(err)
	}
	if c.traced {
		s.addTraceContext(x.header, message)
	}
	response, err := c.follow(ctx, s, x)
	if err != nil {
		return x.describe(err)
	}
	defer response.Body.Close()
	if !s.accepts(response.StatusCode) {
		return x.describe(s.refusal(response, x))
	}
	body, err := c.read(response)
	if err != nil {
		return x.describe(err)
	}
	message.Body, message.Headers, message.Status = body, httpheader.Keep(response.Header, ""), response.StatusCode
	return nil
}

// prepare works out the request that the settings ask for.
func (c *caller) prepare(s *settings, payload []byte) (x *exchange, err error) {
	x = &exchange{}
	if x.method, err = s.method(); err != nil {
		return nil, err
	}
	if x.header, err = s.header(); err != nil {
		return nil, err
	}
	to := c.fixed
	if to == nil || len(s.URL) != 1 || s.URL[0] != to.text {
		if to, err = render(s.URL); err == nil {
			err = c.hosts.check(to, c.signer != nil)
		}
		if err != nil {
			return nil, &api.SettingError{Name: "url", Err: err}
		}
	}
	x.url = to.url
	switch {
	case s.Body != nil:
		x.body = s.Body
	case s.Text != nil:
		x.body = []byte(*s.Text)
	case !x.reads():
		x.body = payload
	}
	if len(x.body) > 0 && x.header["Content-Type"] == nil {
		x.header["Content-Type"] = []string{httpheader.ContentType(x.body)}
	}
	return x, nil
}

func (c *caller) read(response *http.Response) ([]byte, error) {
	if response.Body == http.NoBody || response.Request.Method == http.MethodHead {
		return nil, nil
	}
	if response.ContentLength <= int64(c.limit) {
		body, err := io.ReadAll(io.LimitReader(response.Body, int64(c.limit)+1))
		if err != nil {
			return nil, broken(fmt.Errorf("reading the response: %w", err), true)
		}
		if len(body) <= int(c.limit) {
			return body, nil
		}
	}
	return nil, api.Reject(fmt.Errorf("the response, with status %d, is larger than max_message_size, %s", response.StatusCode, c.limit))
}
