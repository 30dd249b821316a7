package httpcall

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/flowd/flowd/runtime/handler/httpheader"
)

const (
	connectTimeout = 10 * time.Second
	// maxIdle lets every worker of a large container keep its connection.
	maxIdle = 16384
	// idleTimeout is below the 5 s after which many servers close an idle
	// connection, so that a request seldom meets one that is closing.
	idleTimeout    = 4 * time.Second
	maxHeaderBytes = 64 << 10
)

// transports are a handler's pools of connections.
type transports struct {
	// home serves the url. tokens serves the token endpoint, for which
	// server_name is not meant. abroad serves other hosts after a redirect,
	// and shows them no certificate either.
	home, tokens, abroad *http.Transport
}

func newTransports(secure *tls.Config) *transports {
	unnamed := secure.Clone()
	unnamed.ServerName = ""
	anonymous := unnamed.Clone()
	anonymous.GetClientCertificate = nil
	return &transports{home: newTransport(secure), tokens: newTransport(unnamed), abroad: newTransport(anonymous)}
}

func newTransport(secure *tls.Config) *http.Transport {
	return &http.Transport{
		Proxy:                  proxy,
		DialContext:            (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:        secure,
		TLSHandshakeTimeout:    connectTimeout,
		ForceAttemptHTTP2:      true,
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: connectTimeout},
		MaxIdleConns:           maxIdle,
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

func proxy(request *http.Request) (*url.URL, error) {
	if httpheader.Loopback(request.URL.Hostname()) {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}

// Close drops the pooled connections.
func (t *transports) Close() error {
	t.home.CloseIdleConnections()
	t.tokens.CloseIdleConnections()
	t.abroad.CloseIdleConnections()
	return nil
}
