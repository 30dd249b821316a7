package tlsconfig

import (
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"testing"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/plugins/api/tlsconfig/tlstest"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// greet connects the two, and returns the name of the client's certificate as
// the server saw it.
func greet(server, client *tls.Config) (string, error) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	var serving sync.WaitGroup
	defer serving.Wait()
	serving.Go(func() {
		conn := tls.Server(must(listener.Accept()), server)
		defer conn.Close()
		if conn.Handshake() == nil && len(conn.ConnectionState().PeerCertificates) > 0 {
			_, _ = io.WriteString(conn, conn.ConnectionState().PeerCertificates[0].Subject.CommonName)
		}
	})
	conn, err := tls.Dial("tcp", listener.Addr().String(), client)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	name, err := io.ReadAll(conn)
	return string(name), err
}

func replace(t *testing.T, file, with string) {
	if err := os.Rename(with, file); err != nil {
		t.Fatal(err)
	}
}

func TestServerFollowsARenewal(t *testing.T) {
	cert, key := tlstest.Pair(t, "old")
	newCert, newKey := tlstest.Pair(t, "new")
	server := must((&Server{CertFile: cert, KeyFile: key}).Config(quiet))
	trustsOld := must((&Client{CAFile: cert, ServerName: "old"}).Config(quiet))
	trustsNew := must((&Client{CAFile: newCert, ServerName: "new"}).Config(quiet))
	replace(t, cert, newCert)
	if _, err := greet(server, trustsOld); err != nil {
		t.Errorf("halfway through a renewal: %v", err)
	}
	replace(t, key, newKey)
	if _, err := greet(server, trustsNew); err != nil {
		t.Errorf("after a renewal: %v", err)
	}
	if _, err := greet(server, trustsOld); err == nil {
		t.Error("a certificate from an unknown authority was accepted")
	}
}

func TestClientCertificates(t *testing.T) {
	cert, key := tlstest.Pair(t, "server")
	goodCert, goodKey := tlstest.Pair(t, "good")
	ownCert, ownKey := tlstest.Pair(t, "stranger")
	server := must((&Server{CertFile: cert, KeyFile: key, ClientCAFile: goodCert}).Config(quiet))
	client := must((&Client{CAFile: cert, CertFile: ownCert, KeyFile: ownKey}).Config(quiet))
	for name, refused := range map[string]*tls.Config{"no certificate": must((&Client{CAFile: cert}).Config(quiet)), "a stranger": client} {
		if _, err := greet(server, refused); err == nil {
			t.Errorf("%s was let in", name)
		}
	}
	// As Notepad saves it.
	if err := os.WriteFile(ownCert, append([]byte("\ufeff"), must(os.ReadFile(goodCert))...), 0o600); err != nil {
		t.Fatal(err)
	}
	replace(t, ownKey, goodKey)
	if name, err := greet(server, client); name != "good" {
		t.Errorf("the server saw %q: %v", name, err)
	}
}

func TestBadFilesNameTheirSetting(t *testing.T) {
	cert, key := tlstest.Pair(t, "a")
	_, otherKey := tlstest.Pair(t, "b")
	for setting, block := range map[string]*Server{
		"tls.key_file":       {CertFile: cert, KeyFile: key + ".missing"},
		"tls.cert_file":      {CertFile: cert, KeyFile: otherKey},
		"tls.client_ca_file": {CertFile: cert, KeyFile: key, ClientCAFile: key},
	} {
		_, err := block.Config(quiet)
		if bad, ok := errors.AsType[*api.SettingError](err); !ok || bad.Name != setting {
			t.Errorf("got %v, want an error in %s", err, setting)
		}
	}
	if (&Client{CertFile: cert}).Check() == nil {
		t.Error("a certificate with no key passed")
	}
}
