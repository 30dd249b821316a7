package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"reflect"
	"sync"
	"testing"

	"github.com/flowd/flowd/plugins/conformance"
)

func TestBuiltInHandlersPassThePluginSuite(t *testing.T) {
	app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer app.Close()
	sink, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var reading sync.WaitGroup
	defer reading.Wait()
	defer sink.Close()
	reading.Go(func() {
		for conn, err := sink.Accept(); err == nil; conn, err = sink.Accept() {
			reading.Go(func() { _, _ = io.Copy(io.Discard, conn); conn.Close() })
		}
	})
	settings := map[string]conformance.Settings{
		"decode":   {"format": "base64", "replies": true},
		"encode":   {"format": "base64"},
		"exec":     {"command": []string{"cat"}},
		"fail":     {"message": "no"},
		"file":     {"path": filepath.Join(t.TempDir(), "out")},
		"filter":   {"keep": true},
		"http":     {"url": app.URL},
		"log":      {"message": "seen"},
		"set":      {"text": "new", "headers": map[string]string{"x-check": "changed"}},
		"socket":   {"address": sink.Addr().String()},
		"throttle": {"rate": "1000/s"},
		"validate": {"schema": map[string]string{"type": "object"}},
	}
	for _, kind := range plainHandlers(io.Discard) {
		options := conformance.Options{Settings: settings}
		if kind.Spec.Name == "decode" {
			options.Body = []byte("aGVsbG8=")
		}
		for _, check := range conformance.Handler(t.Context(), kind, options) {
			// To fail every message is what fail is for.
			if check.Verdict != conformance.Passed && (kind.Spec.Name != "fail" || check.Check != "takes the sample") {
				t.Errorf("%+v", check)
			}
		}
	}
}

func TestNestSettings(t *testing.T) {
	got, err := nestSettings([]string{"config.tls.ca_file=a=b.pem", "config.tls.server_name=", "upper.suffix=!"})
	want := map[string]conformance.Settings{
		"config": {"tls": conformance.Settings{"ca_file": "a=b.pem", "server_name": ""}},
		"upper":  {"suffix": "!"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"suffix=!", "upper.suffix"} {
		if _, err := nestSettings([]string{bad}); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
