package gateway

import (
	"bufio"
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func FuzzReadOperation(f *testing.F) {
	f.Add("CONNECT {}\r\nPING\r\nSUB a g 1\r\nUNSUB 1 5\r\nPUB a r 2\r\nhi\r\n")
	f.Add("hpub a 22 23\r\nNATS/1.0 404\r\na: b\r\n\r\nx\r\nPUB a -1\r\n")
	f.Add("HPUB a 5 3\r\nabc\r\n")
	f.Fuzz(func(t *testing.T, input string) {
		const maxPayload = 100
		in := bufio.NewReader(strings.NewReader(input))
		for {
			op, err := readOperation(in, maxPayload)
			if err != nil {
				return
			}
			// These are written back to the client, inside a line.
			if strings.ContainsAny(op.subject+op.reply+op.sid, " \t\r\n") || op.limit < 0 {
				t.Fatalf("read %+v", op)
			}
			if op.verb == "PUB" && (len(op.header)+len(op.body) > maxPayload || !strings.Contains(input, string(op.header)+string(op.body)+"\r\n")) {
				t.Fatalf("read %+v", op)
			}
		}
	})
}

func FuzzParseHeader(f *testing.F) {
	f.Add([]byte("NATS/1.0\r\na:  b \r\na:\r\nc: d: e\r\n\r\n"))
	f.Add([]byte("NATS/1.0 503\r\n\r\n"))
	f.Add([]byte("NATS/1.0\r\nno colon\r\n\r\n"))
	f.Fuzz(func(t *testing.T, block []byte) {
		headers, err := parseHeader(block)
		if err != nil || len(block) > maxHeaderBlock/2 {
			return
		}
		again, err := parseHeader(appendHeader(nil, headers))
		if err != nil || !slices.Equal(headers, again) || len(headers) > bytes.Count(block, []byte(":")) {
			t.Fatalf("%q gave %q, and then %q, %v", block, headers, again, err)
		}
	})
}

func TestMatchesAgreesWithTheNATSServer(t *testing.T) {
	for _, pattern := range strings.Fields("> * a a.* a.> a.b *.b *.* a.b.> a.*.c a* a.b* ab") {
		for _, subject := range strings.Fields("a ab a.b b.b a.bc a.b.c a.b.c.d a*") {
			if got := matches(pattern, subject); got != server.SubjectMatchesFilter(subject, pattern) {
				t.Errorf("matches(%q, %q) is %v", pattern, subject, got)
			}
		}
	}
}
