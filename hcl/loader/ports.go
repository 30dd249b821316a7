package loader

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"

	"github.com/flowd/flowd/runtime/model"
)

// tenant is a source that listens on a port.
type tenant struct {
	*model.Owner
	// host is empty for every interface.
	host string
	tls  json.RawMessage
}

// ports holds what the sources have taken.
type ports struct {
	// tenants has the first on each address, by network and port.
	tenants map[string][]tenant
	routes  map[string]*model.Owner
}

// checkPort reports a source that could not start beside an earlier one. Those
// that are started by hand may take turns.
func (l *loader) checkPort(source *model.Owner, b *body) {
	var given struct {
		Listen string
		TLS    json.RawMessage
	}
	_ = json.Unmarshal(source.Config.Fixed, &given) // The loader wrote it.
	host, port, err := net.SplitHostPort(given.Listen)
	if err != nil || port == "0" || !source.AutoStart || source.Ref == "" || len(b.bad) > 0 {
		return
	}
	if ip, err := netip.ParseAddr(host); err == nil && ip.IsUnspecified() {
		host = ""
	} else if host == "localhost" {
		host = "127.0.0.1"
	}
	key, first := "tcp/"+port, true
	if source.Type == "udp" {
		key = "udp/" + port
	}
	for _, other := range l.ports.tenants[key] {
		switch shares := source.Type == "http" && other.Type == "http" && host == other.host; {
		case shares && !bytes.Equal(given.TLS, other.tls):
			l.fail(b.at("tls"), fmt.Sprintf("%s has other tls settings on the same address", other.Ref),
				fmt.Sprintf("It is at %s. Give both the same tls block, or one another port.", other.Pos))
			return
		case shares:
			first = false
		case host == other.host || host == "" || other.host == "":
			l.fail(b.at("listen"), fmt.Sprintf("%s already listens on port %s", other.Ref, port),
				fmt.Sprintf("It is at %s. Only http sources can share a port, and they need the same listen.", other.Pos))
			return
		}
	}
	if first {
		l.ports.tenants[key] = append(l.ports.tenants[key], tenant{source, host, given.TLS})
	}
	if source.Type == "http" {
		l.checkRoutes(source, b, net.JoinHostPort(host, port))
	}
}

func (l *loader) checkRoutes(source *model.Owner, b *body, address string) {
	for _, route := range l.catalogue.Routes(source.Config) {
		key := address + " " + route
		if other := l.ports.routes[key]; other != nil && other != source {
			l.fail(b.at("path"), fmt.Sprintf("%s already answers these requests", other.Ref),
				fmt.Sprintf("It is at %s. Give one of them another path, method or address.", other.Pos))
			return
		}
		l.ports.routes[key] = source
	}
}
