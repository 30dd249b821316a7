package loader

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

func (l *loader) readDaemon() {
	daemon := &l.definition.Daemon
	*daemon = *api.Defaults[model.Daemon]()
	l.each(blockDaemon, func(d *declaration) {
		b := l.open(d.block, scope{}, l.schema.daemon)
		l.decodeInto(daemon, b, l.schema.daemon, false)
		if daemon.DataDir == "" {
			l.fail(b.at("data_dir"), "data_dir is empty", "Name a folder, or remove the setting.")
		}
		l.readToken(b, "api_token", &daemon.APIToken)
		l.checkAddress(b, "api", daemon.API, "api_token", daemon.APIToken)
		if daemon.Probes != "" {
			l.parseAddress(b, "probes", daemon.Probes)
		}
		if len(b.bad) == 0 {
			l.pin(b, daemon.Tracing.Check())
		}
	})
}

func (l *loader) readBroker() {
	broker := &l.definition.Broker
	*broker = *api.Defaults[model.Broker]()
	l.each(blockBroker, func(d *declaration) {
		b := l.open(d.block, scope{}, l.schema.broker)
		l.decodeInto(broker, b, l.schema.broker, false)
		l.readToken(b, "token", &broker.Token)
		l.checkCluster(b, broker)
		if broker.Listen != "" {
			l.checkAddress(b, "listen", broker.Listen, "token", broker.Token)
			if len(b.bad) == 0 && broker.Token == "" && l.definition.Daemon.APIToken != "" {
				l.fail(b.at("listen"), "The API has a token, so listen needs one too", "A NATS client could read and send every message without it. Set token.")
			}
		}
	})
}

// checkCluster refuses a cluster's settings without its servers, since each
// daemon would then keep a store of its own.
func (l *loader) checkCluster(b *body, broker *model.Broker) {
	if len(b.bad) > 0 {
		return
	}
	if c := broker.Credentials; c != nil {
		c.Password, c.Token = strings.TrimRight(c.Password, "\r\n"), strings.TrimSpace(c.Token)
	}
	if broker.Clustered() {
		l.pin(b, broker.Check())
	} else if b.has("urls") {
		l.fail(b.at("urls"), "urls is empty", "Name the cluster's servers, or remove the setting to use the embedded broker.")
	} else {
		for name, given := range map[string]bool{
			"namespace": b.has("namespace"), "replicas": b.has("replicas"), "monitor_urls": b.has("monitor_urls"), "credentials": broker.Credentials != nil, "tls": broker.TLS != nil,
		} {
			if given {
				l.fail(b.at(name), name+" needs urls", "It is a setting for a NATS cluster. The embedded broker's own port has token and listen_tls.")
			}
		}
	}
}

// readToken drops the line break that a token from file() ends in. It refuses an
// empty one, which would leave open what was meant to be closed.
func (l *loader) readToken(b *body, setting string, token *string) {
	if *token = strings.TrimSpace(*token); *token == "" && b.has(setting) {
		l.reject(b, setting, b.at(setting), setting+" is empty", "Every caller would be let in. Give a token, or null to have none.")
	}
}

// checkAddress checks an address to listen on, which needs a token unless only
// this machine can reach it.
func (l *loader) checkAddress(b *body, setting, address, tokenSetting, token string) {
	if !b.has(setting) {
		return
	}
	if port, open := l.parseAddress(b, setting, address); open && token == "" && !b.bad[tokenSetting] {
		l.fail(b.at(setting), fmt.Sprintf("%s is not a loopback address, so it needs %s", setting, tokenSetting),
			fmt.Sprintf("Other machines could reach it. Set %s, or listen on %q.", tokenSetting, net.JoinHostPort("127.0.0.1", port)))
	}
}

// parseAddress reports an address that is none, and else says whether other
// machines can reach it.
func (l *loader) parseAddress(b *body, setting, address string) (port string, open bool) {
	host, port, splitErr := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	ip, ipErr := netip.ParseAddr(host)
	if splitErr != nil || portErr != nil || ipErr != nil && host != "" && !isHostName(host) {
		l.fail(b.at(setting), "Invalid "+setting, fmt.Sprintf(`%q is not a host and port such as "127.0.0.1:7070" or "[::1]:7070".`, address))
		return "", false
	}
	return port, !ip.IsLoopback() && !strings.EqualFold(host, "localhost")
}

func isHostName(host string) bool {
	isBrokenIP := strings.Trim(host, "0123456789.") == ""
	return !isBrokenIP && isName(strings.ReplaceAll(host, ".", ""))
}
