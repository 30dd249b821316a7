package httpcall

import (
	"net/url"
	"strings"
	"testing"
)

// An entry of allow_hosts allows no host but the one that it spells, or those below it.
func FuzzAllowHosts(f *testing.F) {
	f.Add("api.example.com", "https://API.example.com/a")
	f.Add("*.example.com:*", "http://a.b.example.com:81")
	f.Add("*.example.com", "http://[::1%25.example.com]")
	f.Add("[::1]:8080", "http://[::1]:8080")
	f.Fuzz(func(t *testing.T, entry, address string) {
		hosts, err := parseHosts([]string{entry})
		u, badURL := url.Parse(address)
		if err != nil || badURL != nil || !hosts.allows(u, false) && !hosts.allows(u, true) {
			return
		}
		entry, name := strings.ToLower(entry), strings.ToLower(u.Hostname())
		host, _, _ := strings.Cut(entry, ":")
		switch {
		case strings.HasPrefix(entry, "["+name+"]"), host == name, strings.HasPrefix(entry, name+":") && strings.Contains(name, ":"):
		case strings.HasPrefix(host, "*.") && strings.HasSuffix(name, host[1:]):
		default:
			t.Fatalf("%q allows the host %q", entry, name)
		}
	})
}
