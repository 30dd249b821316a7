package model

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
)

// Tracing is the tracing block of the flowd block.
type Tracing struct {
	Endpoint    string            `json:"endpoint" flowd:"required" doc:"The URL of a collector that takes OTLP over HTTP, as http://127.0.0.1:4318. Without a path, /v1/traces is added."`
	Sample      float64           `json:"sample" default:"1" min:"0" max:"1" doc:"The share of new traces that are recorded. A message that comes with a traceparent follows that one's choice."`
	ServiceName string            `json:"service_name" default:"flowd" doc:"What traces call this daemon."`
	Attributes  map[string]string `json:"attributes" doc:"More attributes of the resource, such as k8s.pod.name."`
	Headers     map[string]string `json:"headers" flowd:"secret" doc:"Headers to send to the collector, such as its API key."`
	TLS         *tlsconfig.Client `json:"tls" doc:"The authorities to trust and the certificate to show, for https."`
}

// URL returns where spans are posted.
func (t *Tracing) URL() (string, error) {
	to, err := url.Parse(t.Endpoint)
	switch {
	case err != nil || to.Scheme != "http" && to.Scheme != "https" || to.Hostname() == "":
		return "", api.Invalid("tracing.endpoint", `it is not a URL such as "http://127.0.0.1:4318"`)
	case to.User != nil || to.RawQuery != "":
		return "", api.Invalid("tracing.endpoint", "it cannot have a user or a query: give credentials in headers")
	}
	to.Path = cmp.Or(strings.TrimSuffix(to.Path, "/"), "/v1/traces")
	return to.String(), nil
}

// Check finds what is wrong with the block, if there is one.
func (t *Tracing) Check() error {
	if t == nil {
		return nil
	}
	_, err := t.URL()
	for _, name := range slices.Sorted(maps.Keys(t.Headers)) {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(strings.TrimSpace(t.Headers[name])) {
			err = errors.Join(err, api.Invalid("tracing.headers", "a name or value holds a character that a header cannot carry"))
			break
		}
	}
	if bad, ok := errors.AsType[*api.SettingError](t.TLS.Check()); ok {
		err = errors.Join(err, &api.SettingError{Name: "tracing." + bad.Name, Err: bad.Err})
	}
	return err
}
