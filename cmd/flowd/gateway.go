package main

import (
	"fmt"

	"github.com/flowd/flowd/embedded/gateway"
)

// listenForNATS takes the port of the broker block. It returns nil if there is
// none, or if flowd runs only until it is idle.
func (r *runner) listenForNATS() (*gateway.Gateway, error) {
	settings, log := r.definition.Broker, r.log.Logger()
	if settings.Listen == "" || r.untilIdle {
		return nil, nil
	}
	security, err := settings.ListenTLS.Config(log)
	if err != nil {
		return nil, fmt.Errorf("the broker's listen_tls: %w", err)
	}
	return gateway.Listen(gateway.Options{
		Address: settings.Listen, Token: settings.Token, TLS: security,
		MaxMessageSize: r.definition.Daemon.MaxMessageSize, Log: log,
	})
}
