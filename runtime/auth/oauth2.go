package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/handler/httpheader"
)

// OAuth2 is auth "oauth2".
type OAuth2 struct {
	TokenURL     string            `json:"token_url" flowd:"required" doc:"Where tokens are asked for."`
	ClientID     string            `json:"client_id" flowd:"required" doc:"The client's id."`
	ClientSecret string            `json:"client_secret" flowd:"required,secret" doc:"The client's secret."`
	Scopes       []string          `json:"scopes" doc:"The scopes to ask for."`
	Params       map[string]string `json:"params" doc:"More form fields for the token request, such as audience."`
}

func (o *OAuth2) check() error {
	if o == nil {
		return nil
	}
	if u, err := url.Parse(o.TokenURL); err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return api.Invalid("auth.token_url", "it must start with https:// or http://, and a host")
	}
	return errors.Join(present("auth.client_id", o.ClientID), present("auth.client_secret", o.ClientSecret))
}

const (
	// renewEarly is how long before its expiry a token is replaced, unless
	// that is more than half its life.
	renewEarly = 30 * time.Second
	// failurePause is how long a failed fetch answers for later callers too,
	// so that a thousand waiting workers do not each ask in turn.
	failurePause = 200 * time.Millisecond
)

// grant is the outcome of a fetch. It holds until a time, or for good if that
// is zero.
type grant struct {
	token string
	err   error
	until time.Time
}

func (g *grant) holds() bool { return g != nil && (g.until.IsZero() || time.Now().Before(g.until)) }

// tokenCache shares one token among all workers, and fetches one at a time.
type tokenCache struct {
	config   clientcredentials.Config
	client   *http.Client
	fetching chan struct{} // A lock whose wait ends with a context.
	current  atomic.Pointer[grant]
}

func newTokenCache(settings *OAuth2, transport http.RoundTripper) *tokenCache {
	params := url.Values{}
	for name, value := range settings.Params {
		params.Set(name, value)
	}
	return &tokenCache{
		config: clientcredentials.Config{
			TokenURL: settings.TokenURL, ClientID: chomp(settings.ClientID), ClientSecret: chomp(settings.ClientSecret),
			Scopes: settings.Scopes, EndpointParams: params,
		},
		client: &http.Client{
			Transport: transport,
			// A redirect would take the client's secret with it.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		fetching: make(chan struct{}, 1),
	}
}

func (c *tokenCache) get(ctx context.Context) (string, error) {
	if known := c.current.Load(); known.holds() {
		return known.token, known.err
	}
	select {
	case c.fetching <- struct{}{}:
		defer func() { <-c.fetching }()
	case <-ctx.Done():
		return "", c.failure(ctx.Err())
	}
	known := c.current.Load()
	if !known.holds() {
		known = c.fetch(ctx)
		c.current.Store(known)
	}
	return known.token, known.err
}

func (c *tokenCache) fetch(ctx context.Context) *grant {
	token, err := c.config.Token(context.WithValue(ctx, oauth2.HTTPClient, c.client))
	if err != nil {
		return &grant{err: c.failure(err), until: time.Now().Add(failurePause)}
	}
	fresh := &grant{token: token.AccessToken}
	if !token.Expiry.IsZero() {
		fresh.until = token.Expiry.Add(-min(renewEarly, time.Until(token.Expiry)/2))
	}
	return fresh
}

// forget drops token, unless another worker has replaced it already.
func (c *tokenCache) forget(token string) {
	if known := c.current.Load(); known != nil && known.token == token {
		c.current.CompareAndSwap(known, nil)
	}
}

// failure leaves out the endpoint's query and its answer's text, which may
// repeat the secret.
func (c *tokenCache) failure(err error) error {
	var wait time.Duration
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		wait = httpheader.RetryAfter(refusal.Response.Header)
		err = fmt.Errorf("status %d, error code %.40q; check token_url, client_id, client_secret and scopes",
			refusal.Response.StatusCode, refusal.ErrorCode)
	} else if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	endpoint, _ := url.Parse(c.config.TokenURL) // check has parsed it.
	return api.Unavailability(fmt.Errorf("getting a token from %s%s: %w", endpoint.Host, endpoint.EscapedPath(), err), wait)
}
