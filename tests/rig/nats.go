package rig

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/flowd/flowd/tests/servers"
)

// StartNATS starts NATS servers, which end with the test. Daemons that are
// started later are stopped before them.
func StartNATS(t testing.TB, options servers.NATSOptions) *servers.NATS {
	t.Helper()
	nats, err := servers.StartNATS(options)
	Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			for _, server := range nats.Servers {
				log := server.Log()
				t.Logf("the end of the log of %s:\n%s", server.URL, log[max(len(log)-2000, 0):])
			}
		}
		Must(t, nats.Close())
	})
	return nats
}

// Broker returns a broker block that has a replica on each of the servers at
// urls, and further lines.
func Broker(urls []string, lines ...string) string {
	list, _ := json.Marshal(urls) // Strings cannot fail.
	return fmt.Sprintf("broker {\n  urls = %s\n  replicas = %d\n  %s\n}\n", list, len(urls), strings.Join(lines, "\n  "))
}
