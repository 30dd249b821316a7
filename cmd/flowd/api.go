package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/flowd/flowd/runtime/httpapi"
)

// listenForAPI takes the API's address. That may be a URL, since one FLOWD_API
// serves the daemon and its clients.
func (r *runner) listenForAPI(address string) (*httpapi.Server, error) {
	daemon, log := r.definition.Daemon, r.log.Logger()
	secure, err := daemon.APITLS.Config(log)
	if err != nil {
		return nil, fmt.Errorf("api_tls: %w", err)
	}
	address, wantsTLS := strings.CutPrefix(strings.TrimRight(address, "/"), "https://")
	if wantsTLS && secure == nil {
		return nil, errors.New("the API's address starts with https, so the flowd block needs api_tls")
	}
	return httpapi.Listen(httpapi.Options{
		Address: strings.TrimPrefix(address, "http://"), Token: daemon.APIToken, TLS: secure,
		MaxMessageSize: daemon.MaxMessageSize, Metrics: r.monitor.metrics, Log: log,
	})
}
