package bridge

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/flowd/flowd/plugins/api"
)

// A header comes back unchanged from a client that publishes what it was given.
func FuzzHeadersComeBack(f *testing.F) {
	f.Add("Region", "eu", "body")
	f.Add("Nats-Msg-Id", " a\r\nb ", "body")
	f.Add("Flowd-Headers", "a=b&c=%zz", "body")
	f.Add("status", "503", "")
	f.Fuzz(func(t *testing.T, name, value, body string) {
		sent := api.Message{ID: "id", Headers: api.Headers{{Name: name, Value: value}}, Body: []byte(body), Priority: api.DefaultPriority}
		_, _ = fromClient(&sent) // As a client's own, the header may be refused.
		if name == "" || !utf8.ValidString(name) {
			return
		}
		carried := toClient(&sent)
		for _, header := range carried {
			if strings.ContainsAny(header.Name, ": \r\n") || strings.ContainsAny(header.Value, "\r\n") {
				t.Fatalf("%q would break the block of headers", header)
			}
		}
		back, err := fromClient(&api.Message{Headers: carried, Body: sent.Body})
		if err != nil || back.ID != sent.ID || len(back.Headers) != 1 || back.Headers[0] != sent.Headers[0] {
			t.Fatalf("%q went as %q, and came back as %q: %v", sent.Headers, carried, back.Headers, err)
		}
	})
}
