package e2e

import (
	"crypto/tls"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flowd/flowd/plugins/api/tlsconfig/tlstest"
	"github.com/flowd/flowd/runtime/control"
	"github.com/flowd/flowd/tests/rig"
)

func TestTheAPIOverTLS(t *testing.T) {
	t.Parallel()
	cert, key := tlstest.Pair(t, "flowd.example")
	clientCert, clientKey := tlstest.Pair(t, "operator")
	site := rig.NewSite(t, fmt.Sprintf(`
flowd {
  api_token = "open-sesame"
  api_tls {
    cert_file      = %q
    key_file       = %q
    client_ca_file = %q
  }
}
queue "in" {}`, cert, key, clientCert))
	d := site.Start("--api", "https://127.0.0.1:0")
	token, authority := "FLOWD_API_TOKEN=open-sesame", "FLOWD_API_CA_FILE="+cert
	identity := []string{"FLOWD_API_CERT_FILE=" + clientCert, "FLOWD_API_KEY_FILE=" + clientKey}
	send := func(scheme, complaint string, env ...string) {
		t.Helper()
		site.Env = env
		result := site.Flowd("", "send", "queue.in", "hello", "--api", scheme+d.API)
		if contains(t, result.Stderr, complaint); (result.Code == 0) != (complaint == "") {
			t.Errorf("with %q flowd send ended with %d: %s", env, result.Code, result.Stderr)
		}
	}
	send("", "", append(identity, token, authority)...)
	send("", "speaks TLS: give its address as https://", token)
	send("https://", "name its authority in FLOWD_API_CA_FILE", append(identity, token)...)
	send("https://", "no whole answer", token, authority)
	send("https://", "token is missing or wrong", append(identity, authority)...)
	send("https://", "no such file", token, "FLOWD_API_CA_FILE=absent.pem")
	if old, err := tls.Dial("tcp", d.API, &tls.Config{MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}); err == nil {
		old.Close()
		t.Error("TLS 1.1 was accepted")
	} else {
		contains(t, err.Error(), "protocol version")
	}

	renewedCert, renewedKey := tlstest.Pair(t, "renewed.example")
	rig.Must(t, os.Rename(renewedCert, cert))
	rig.Must(t, os.Rename(renewedKey, key))
	send("https://", "", append(identity, token, authority, "FLOWD_API_SERVER_NAME=renewed.example")...)
	sameLines(t, d.Drain("queue.in"), []string{"hello", "hello"})
}

func TestAnOpenAddressNeedsCredentials(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ flow, api, complaint string }{
		{`flowd { api = "0.0.0.0:0" }`, "127.0.0.1:0", "needs api_token"},
		{`broker { listen = ":0" }`, "127.0.0.1:0", "needs token"},
		{``, ":0", "set api_token"},
		{`flowd { api_token = null }`, ":0", "set api_token"},
		{`flowd { api_token = "\n" }`, "127.0.0.1:0", "api_token is empty"},
		{`broker { token = "" }`, "127.0.0.1:0", "token is empty"},
		{``, "https://127.0.0.1:0", "needs api_tls"},
	} {
		result := rig.NewSite(t, c.flow+"\nqueue \"in\" {}").Flowd("", "run", ".", "--until-idle", "--api", c.api)
		if contains(t, result.Stderr, c.complaint); result.Code != 1 {
			t.Errorf("%s on %s ended with %d", c.flow, c.api, result.Code)
		}
	}
}

func TestTheDataFolderIsForItsOwnerAlone(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, `queue "in" {}
source "stdin" "in" {
  handler "send" { to = queue.in }
}`)
	mode := func(path string) fs.FileMode {
		info, err := os.Stat(filepath.Join(site.Dir, path))
		rig.Must(t, err)
		return info.Mode().Perm()
	}
	site.Write("shared/notes.txt", "not flowd's")
	rig.Must(t, os.Mkdir(filepath.Join(site.Dir, "volume"), 0o700))
	for _, folder := range []string{"shared", "volume"} {
		rig.Must(t, os.Chmod(filepath.Join(site.Dir, folder), 0o777))
	}
	for folder, want := range map[string]fs.FileMode{"new/data": 0o700, "volume": 0o700, "shared": 0o777} {
		site.RunUntilIdle("private\n", 0, "--data-dir", folder)
		if got := mode(folder); got != want {
			t.Errorf("%s has the mode %v, not %v", folder, got, want)
		}
		entries, err := os.ReadDir(filepath.Join(site.Dir, folder))
		rig.Must(t, err)
		for _, entry := range entries {
			if path := filepath.Join(folder, entry.Name()); entry.Name() != "notes.txt" && mode(path)&0o077 != 0 {
				t.Errorf("%s has the mode %v", path, mode(path))
			}
		}
	}
}

func TestAMessagesTextStaysText(t *testing.T) {
	t.Parallel()
	requests := make(chan string, 10)
	app := routedApp(t, func(request string) int { requests <- request; return http.StatusOK })
	site := rig.NewSite(t, fmt.Sprintf(`
topic "in" {}
listener "url" {
  from = topic.in
  handler "http" { url = "%s/users/${text}/orders?q=${text}" }
}
listener "path" {
  from = topic.in
  handler "file" { path = "out/inner/${text}.log" }
}
listener "command" {
  from = topic.in
  handler "exec" { command = ["printf", "%%s", text] }
  handler "file" { path = "echoed" }
}
listener "sheet" {
  from = topic.in
  handler "set" { body = { a = "=${text}", b = "-5" } }
  handler "encode" { format = "csv" }
  handler "file" {
    path = "sheet.csv"
    codec "whole" {}
  }
}
listener "shown" {
  from = topic.in
  handler "log" {}
  handler "fail" {
    message = text
    reject  = true
  }
}`, app.URL))
	const hostile = "../../x?y=1#$(touch ran)\x1b[2J\u202e"
	d := site.Start()
	d.Publish("topic.in", control.Outgoing{Body: []byte(hostile)})
	d.Await("every listener to finish", func(s control.Status) bool { return s.Topics["in"].Depth == 0 })

	contains(t, <-requests, "/users/..%2F..%2Fx%3Fy%3D1%23%24%28touch%20ran%29%1B")
	sameLines(t, rig.Lines(site.Read("echoed")), []string{hostile})
	contains(t, site.Read("sheet.csv"), "'=../", ",-5")
	strays, err := filepath.Glob(filepath.Join(site.Dir, "[rx]*"))
	if rig.Must(t, err); len(strays) > 0 {
		t.Errorf("the message made %q", strays)
	}
	for where, text := range map[string]string{"the log": d.Log(), "status": d.Run("status"), "dead-letters": d.Run("dead-letters", "list")} {
		if contains(t, text, "touch ran"); strings.ContainsAny(text, "\x1b\u202e") {
			t.Errorf("%s shows a control character: %q", where, text)
		}
	}
}
