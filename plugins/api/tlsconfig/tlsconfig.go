// Package tlsconfig declares the tls blocks of servers and clients, and turns
// them into crypto/tls configurations that follow renewed certificates.
package tlsconfig

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log/slog"
	"os"

	"github.com/flowd/flowd/plugins/api"
)

// Server is the tls block of something that listens.
type Server struct {
	CertFile     string `json:"cert_file" flowd:"required,path" doc:"The PEM file of the certificate, followed by its intermediates. It is read again when it changes."`
	KeyFile      string `json:"key_file" flowd:"required,path" doc:"The PEM file of the certificate's private key."`
	ClientCAFile string `json:"client_ca_file" flowd:"path" doc:"A PEM file of authorities. If it is given, every client must show a certificate that one of them signed."`
	MinVersion   string `json:"min_version" default:"1.2" enum:"1.2,1.3" doc:"The oldest version of TLS that is accepted."`
}

// Config reads the files, and returns nil for an absent block. Each handshake
// then uses the files as they are at that time, or as they last were usable.
func (s *Server) Config(log *slog.Logger) (*tls.Config, error) {
	if s == nil {
		return nil, nil
	}
	current, err := watch(log, s.load, s.CertFile, s.KeyFile, s.ClientCAFile)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return current.get(), nil },
	}, nil
}

func (s *Server) load() (*tls.Config, error) {
	pair, err := loadPair(s.CertFile, s.KeyFile)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{*pair}, MinVersion: version(s.MinVersion)}
	if s.ClientCAFile != "" {
		config.ClientAuth = tls.RequireAndVerifyClientCert
		config.ClientCAs, err = loadAuthorities("tls.client_ca_file", s.ClientCAFile)
	}
	return config, err
}

// Client is the tls block of something that connects.
type Client struct {
	CAFile     string `json:"ca_file" flowd:"path" doc:"A PEM file of the authorities to trust, in place of the system's. It may be the server's own self-signed certificate."`
	CertFile   string `json:"cert_file" flowd:"path" doc:"The PEM file of a certificate to show to the server. It is read again when it changes."`
	KeyFile    string `json:"key_file" flowd:"path" doc:"The PEM file of that certificate's private key."`
	ServerName string `json:"server_name" doc:"The name that the server's certificate must have. The default is the host that is called."`
	MinVersion string `json:"min_version" default:"1.2" enum:"1.2,1.3" doc:"The oldest version of TLS that is accepted."`
}

// Check finds what is wrong with the block, if there is one. It reads no file.
func (c *Client) Check() error {
	if c != nil && (c.CertFile == "") != (c.KeyFile == "") {
		return api.Invalid("tls.cert_file", "give both cert_file and key_file, or neither")
	}
	return nil
}

// Config reads the files. An absent block trusts the system's authorities.
func (c *Client) Config(log *slog.Logger) (*tls.Config, error) {
	if c == nil {
		c = &Client{}
	}
	err := c.Check()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{ServerName: c.ServerName, MinVersion: version(c.MinVersion)}
	if c.CAFile != "" {
		if config.RootCAs, err = loadAuthorities("tls.ca_file", c.CAFile); err != nil {
			return nil, err
		}
	}
	if c.CertFile != "" {
		load := func() (*tls.Certificate, error) { return loadPair(c.CertFile, c.KeyFile) }
		current, err := watch(log, load, c.CertFile, c.KeyFile)
		if err != nil {
			return nil, err
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return current.get(), nil }
	}
	return config, nil
}

func version(name string) uint16 {
	if name == "1.3" {
		return tls.VersionTLS13
	}
	return tls.VersionTLS12
}

func loadPair(certFile, keyFile string) (*tls.Certificate, error) {
	certificate, err := readPEM("tls.cert_file", certFile)
	if err != nil {
		return nil, err
	}
	key, err := readPEM("tls.key_file", keyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, api.Invalid("tls.cert_file", "%s and %s are not a PEM certificate and its unencrypted key: %w", certFile, keyFile, err)
	}
	return &pair, nil
}

func loadAuthorities(setting, file string) (*x509.CertPool, error) {
	text, err := readPEM(setting, file)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, api.Invalid(setting, "%s holds no PEM certificate", file)
	}
	return pool, nil
}

// maxPEM is many times a system's whole bundle of authorities.
const maxPEM api.Size = 16 << 20

func readPEM(setting, path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, &api.SettingError{Name: setting, Err: err}
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, int64(maxPEM)+1))
	if err != nil {
		return nil, &api.SettingError{Name: setting, Err: err}
	} else if len(text) > int(maxPEM) {
		return nil, api.Invalid(setting, "%s is larger than %s, which no PEM file may be", path, maxPEM)
	}
	return bytes.TrimPrefix(text, []byte("\ufeff")), nil
}
