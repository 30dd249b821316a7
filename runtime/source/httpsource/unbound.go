package httpsource

import (
	"net"
	"net/http"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/source"
)

// Unbound returns an http source for a flow's test. It has no port and no TLS,
// and takes its requests through the handler.
func Unbound(env source.Env, config api.Config) (source.Source, http.Handler, error) {
	r, err := newRoute(env, config)
	if err != nil {
		return nil, nil, err
	}
	r.port = &port{ports: &ports{}, address: &net.TCPAddr{}, server: &http.Server{}}
	r.port.table.Store(&table{routes: []*route{r}, stale: make(chan struct{})})
	return r, r.port, nil
}
