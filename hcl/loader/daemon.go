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
		daemon.APIToken = strings.TrimSpace(daemon.APIToken) // One from file() ends in a line break.
		l.checkAddress(b, "api", daemon.API, "api_token", daemon.APIToken)
	})
}

func (l *loader) readBroker() {
	broker := &l.definition.Broker
	*broker = *api.Defaults[model.Broker]()
	l.each(blockBroker, func(d *declaration) {
		b := l.open(d.block, scope{}, l.schema.broker)
		l.decodeInto(broker, b, l.schema.broker, false)
		broker.Token = strings.TrimSpace(broker.Token)
		if broker.Listen != "" {
			l.checkAddress(b, "listen", broker.Listen, "token", broker.Token)
		}
	})
}

// checkAddress checks an address to listen on, which needs a token unless only
// this machine can reach it.
func (l *loader) checkAddress(b *body, setting, address, tokenSetting, token string) {
	if !b.has(setting) {
		return
	}
	host, port, splitErr := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	ip, ipErr := netip.ParseAddr(host)
	switch {
	case splitErr != nil || portErr != nil || ipErr != nil && host != "" && !isHostName(host):
		l.fail(b.at(setting), "Invalid "+setting, fmt.Sprintf(`%q is not a host and port such as "127.0.0.1:7070" or "[::1]:7070".`, address))
	case token == "" && !b.bad[tokenSetting] && !ip.IsLoopback() && !strings.EqualFold(host, "localhost"):
		l.fail(b.at(setting), fmt.Sprintf("%s is not a loopback address, so it needs %s", setting, tokenSetting),
			fmt.Sprintf("Other machines could reach it. Set %s, or listen on %q.", tokenSetting, net.JoinHostPort("127.0.0.1", port)))
	}
}

func isHostName(host string) bool {
	isBrokenIP := strings.Trim(host, "0123456789.") == ""
	return !isBrokenIP && isName(strings.ReplaceAll(host, ".", ""))
}
