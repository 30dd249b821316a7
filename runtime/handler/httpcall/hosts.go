package httpcall

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/handler/httpheader"
)

// hostRule is an entry of allow_hosts.
type hostRule struct {
	// name may start with "*.", for any name below a domain.
	name string
	// port is a number, "*" for any, or "" for one that the caller did not choose.
	port string
}

type hostList []hostRule

func parseHosts(entries []string) (hostList, error) {
	var list hostList
	for _, entry := range entries {
		host, anyPort := strings.CutSuffix(strings.ToLower(entry), ":*")
		u, err := url.Parse("//" + host)
		if err != nil || u.Host != host || u.Hostname() == "" || strings.Contains(strings.TrimPrefix(host, "*."), "*") {
			return nil, api.Invalid("allow_hosts", "%q is not a host such as \"api.example.com\", \"*.example.com\" or \"10.0.0.5:8080\"", entry)
		}
		rule := hostRule{name: u.Hostname(), port: u.Port()}
		if anyPort {
			rule.port = "*"
		}
		list = append(list, rule)
	}
	return list, nil
}

func defaultPort(u *url.URL) string {
	if u.Scheme == "https" {
		return "443"
	}
	return "80"
}

func portOf(u *url.URL) string { return cmp.Or(u.Port(), defaultPort(u)) }

// allows reports whether a rule covers u. implied says whether one that names
// no port can.
func (l hostList) allows(u *url.URL, implied bool) bool {
	name := strings.ToLower(u.Hostname())
	return slices.ContainsFunc(l, func(rule hostRule) bool {
		domain, wild := strings.CutPrefix(rule.name, "*")
		// An IPv6 address can end in any text, as its zone.
		named := name == rule.name || wild && strings.HasSuffix(name, domain) && !strings.ContainsAny(name, ":%")
		return named && (rule.port == "*" || rule.port == portOf(u) || rule.port == "" && implied)
	})
}

// check refuses a host that the message chose, unless it is listed.
func (l hostList) check(to *target, credentials bool) error {
	if !to.choseHost {
		return nil
	}
	u := to.url
	if !l.allows(u, !to.chosePort || portOf(u) == defaultPort(u)) {
		return fmt.Errorf("the message chose the host %.100q, which is not in allow_hosts", u.Host)
	}
	if credentials && to.choseScheme && u.Scheme == "http" && !httpheader.Loopback(u.Hostname()) && !l.allows(u, false) {
		return fmt.Errorf("the message chose plain http, which would expose the credentials; to allow it, list \"%s:80\" in allow_hosts", u.Hostname())
	}
	return nil
}
