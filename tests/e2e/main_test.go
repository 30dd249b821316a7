// Package e2e tests flowd through its real binary.
package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/flowd/flowd/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m, nil) }

// numbered returns the bodies {"n":from} up to {"n":to-1}.
func numbered(from, to int) (bodies []string) {
	for n := from; n < to; n++ {
		bodies = append(bodies, fmt.Sprintf(`{"n":%d}`, n))
	}
	return bodies
}

func sameLines(t *testing.T, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("line %d of %d is %.300q, not %.300q", i+1, len(got), got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d lines, not %d: %.300q", len(got), len(want), got)
	}
}

func sameSet(t *testing.T, got, want []string) {
	t.Helper()
	sameLines(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// post returns the status and body of the answer.
func post(t *testing.T, url, body string, headers ...string) (int, string) {
	t.Helper()
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	rig.Must(t, err)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	rig.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	return response.StatusCode, string(answer)
}

// app is the program that a flow calls. It records the bodies that it gets.
type app struct {
	URL string

	mu             sync.Mutex
	seen, accepted []string
}

// newApp serves with the status that answer gives for each body.
func newApp(t *testing.T, answer func(body string) int) *app {
	a := &app{}
	server := httptest.NewServer(a.handler(answer))
	t.Cleanup(server.Close)
	a.URL = server.URL
	return a
}

func (a *app) handler(answer func(body string) int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		a.mu.Lock()
		a.seen = append(a.seen, string(body))
		a.mu.Unlock()
		status := answer(string(body))
		if status == http.StatusOK {
			a.mu.Lock()
			a.accepted = append(a.accepted, string(body))
			a.mu.Unlock()
		}
		w.WriteHeader(status)
		_, _ = w.Write(body)
	})
}

func (a *app) Seen() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.seen)
}

func (a *app) Accepted() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.accepted)
}

func count(bodies []string, body string) (n int) {
	for _, other := range bodies {
		if other == body {
			n++
		}
	}
	return n
}
