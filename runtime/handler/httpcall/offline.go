package httpcall

import (
	"context"
	"errors"
	"net"
	"net/http"

	"github.com/flowd/flowd/plugins/api"
)

// Offline returns the http handler for a flow's test. Its requests go to server
// and never to a network, so it has no use for its auth and tls blocks.
func Offline(server http.RoundTripper) api.HandlerType {
	return api.HandlerOf(Type().Spec, func(ctx context.Context, env api.Env, s *settings) (*caller, error) {
		bare := *s
		bare.Auth, bare.TLS = nil, nil
		c, err := start(ctx, env, &bare)
		if err != nil {
			return nil, err
		}
		diverted := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return nil, errors.New("a test makes no connection")
		}}
		diverted.RegisterProtocol("http", server)
		diverted.RegisterProtocol("https", server)
		c.transports = &transports{home: diverted, tokens: diverted, abroad: diverted}
		return c, nil
	})
}
