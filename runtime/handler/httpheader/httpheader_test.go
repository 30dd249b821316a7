package httpheader

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		date := func(d time.Duration) string { return time.Now().Add(d).UTC().Format(http.TimeFormat) }
		for text, want := range map[string]time.Duration{
			"": 0, "soon": 0, "-3": 0, "NaN": 0, "7": 7 * time.Second, "0.5": time.Second / 2, "1e30": time.Hour,
			date(time.Minute): time.Minute, date(-time.Minute): 0, date(48 * time.Hour): time.Hour,
		} {
			if got := RetryAfter(http.Header{"Retry-After": {text}}); got != want {
				t.Errorf("%q is %s, want %s", text, got, want)
			}
		}
	})
}

func TestLoopback(t *testing.T) {
	for host, want := range map[string]bool{
		"127.0.0.1": true, "::1": true, "LocalHost.": true, "app.localhost": true,
		"localhost.example": false, "127.0.0.1.example": false, "192.0.2.1": false,
	} {
		if Loopback(host) != want {
			t.Errorf("Loopback(%q) is not %v", host, want)
		}
	}
}
