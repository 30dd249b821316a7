package model

import (
	"errors"
	"net/url"
	"regexp"
	"slices"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig"
)

// Broker is the broker block.
type Broker struct {
	Listen string `json:"listen" doc:"An address on which NATS clients can publish, subscribe and inspect. Any but a loopback address needs token."`
	Token  string `json:"token" flowd:"secret" doc:"The token that NATS clients must give."`
	// ListenTLS is nil for plain TCP.
	ListenTLS *tlsconfig.Server `json:"listen_tls" doc:"Makes NATS clients connect with TLS."`

	URLs        []string          `json:"urls" doc:"The servers of a NATS cluster, as \"nats://HOST:4222\". With them the store is there, shared by all the daemons that have the same namespace."`
	Namespace   string            `json:"namespace" default:"default" doc:"Keeps these flows' streams apart from those of others on the cluster."`
	Replicas    int               `json:"replicas" min:"1" max:"5" doc:"How many servers hold each message. The default is 3, or 1 on a server that stands alone."`
	Credentials *Credentials      `json:"credentials" doc:"What flowd shows the servers."`
	TLS         *tlsconfig.Client `json:"tls" doc:"Makes flowd connect to the servers with TLS."`
	MonitorURLs []string          `json:"monitor_urls" doc:"The servers' monitoring addresses, as \"http://HOST:8222\". From them flowd learns whether they sync, and how full they are."`
}

// Credentials is the broker's block of that name.
type Credentials struct {
	File     string `json:"file" flowd:"path" doc:"A .creds file, with a user's JWT and seed. It is read at each connection."`
	NKeyFile string `json:"nkey_file" flowd:"path" doc:"A file with a user's NKey seed."`
	User     string `json:"user" doc:"A user's name."`
	Password string `json:"password" flowd:"secret" doc:"That user's password."`
	Token    string `json:"token" flowd:"secret" doc:"The servers' token."`
}

// Clustered says that the store is on a NATS cluster.
func (b *Broker) Clustered() bool { return len(b.URLs) > 0 }

var namespacePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// Check finds what is wrong with the settings of a cluster.
func (b *Broker) Check() error {
	if !namespacePattern.MatchString(b.Namespace) {
		return api.Invalid("namespace", "a namespace is up to 64 letters, digits, '_' and '-'")
	}
	return errors.Join(checkURLs("urls", b.URLs, "nats://HOST:4222", "nats", "tls"), checkURLs("monitor_urls", b.MonitorURLs, "http://HOST:8222", "http", "https"),
		b.Credentials.check(), b.TLS.Check())
}

func checkURLs(setting string, all []string, example string, schemes ...string) error {
	for i, text := range all {
		parsed, err := url.Parse(text)
		if err != nil || parsed.Hostname() == "" || !slices.Contains(schemes, parsed.Scheme) {
			return api.Invalid(setting, "element %d is not one address such as %q", i+1, example)
		} else if parsed.User != nil {
			return api.Invalid(setting, "element %d holds a user or a token, which would be shown in logs: use the credentials block", i+1)
		}
	}
	return nil
}

func (c *Credentials) check() error {
	if c == nil {
		return nil
	}
	given := slices.DeleteFunc([]string{c.File, c.NKeyFile, c.User, c.Token}, func(value string) bool { return value == "" })
	if len(given) != 1 || (c.User == "") != (c.Password == "") {
		return api.Invalid("credentials", "give one of file, nkey_file, token, or user with password")
	}
	return nil
}
