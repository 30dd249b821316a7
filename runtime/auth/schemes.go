// Package auth declares the auth blocks of HTTP sources and handlers. It
// verifies the credentials of requests that come in, and adds them to those
// that go out.
package auth

import (
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"hash"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/flowd/flowd/plugins/api"
)

const authorization = "Authorization"

// Bearer is auth "bearer".
type Bearer struct {
	Token string `json:"token" flowd:"required,secret" doc:"The token, as it follows Bearer in the Authorization header."`
}

// Basic is auth "basic".
type Basic struct {
	Username string `json:"username" flowd:"required" doc:"The user's name."`
	Password string `json:"password" flowd:"required,secret" doc:"The user's password."`
}

// HMAC is auth "hmac".
type HMAC struct {
	Secret    string `json:"secret" flowd:"required,secret" doc:"The key with which the body is signed."`
	Header    string `json:"header" default:"X-Signature" doc:"The header that carries the signature. GitHub's is X-Hub-Signature-256."`
	Prefix    string `json:"prefix" doc:"Text before the signature. GitHub's is sha256=."`
	Algorithm string `json:"algorithm" default:"sha256" enum:"sha1,sha256,sha384,sha512" doc:"The hash function."`
	Encoding  string `json:"encoding" default:"hex" enum:"hex,base64" doc:"How the signature is written."`
}

// chomp drops the line break that ends a secret read from a file.
func chomp(secret string) string { return strings.TrimRight(secret, "\r\n") }

// present refuses the empty secret that an unset variable leaves.
func present(setting, secret string) error {
	if strings.TrimSpace(secret) == "" {
		return api.Invalid(setting, "it is empty; set the variable or fill the file that it comes from")
	}
	return nil
}

func (b *Bearer) token() string { return strings.TrimSpace(b.Token) }

func (b *Bearer) check() error {
	if b == nil {
		return nil
	}
	if !httpguts.ValidHeaderFieldValue(b.token()) {
		return api.Invalid("auth.token", "it holds a line break or another control character")
	}
	return present("auth.token", b.Token)
}

func (b *Basic) token() string {
	return base64.StdEncoding.EncodeToString([]byte(chomp(b.Username) + ":" + chomp(b.Password)))
}

func (b *Basic) check() error {
	switch {
	case b == nil:
		return nil
	case strings.Contains(b.Username, ":"):
		return api.Invalid("auth.username", "it cannot hold a colon")
	}
	// Some services take a key as the name, with no password.
	return present("auth.password", b.Username+b.Password)
}

func (h *HMAC) check() error {
	switch {
	case h == nil:
		return nil
	case !httpguts.ValidHeaderFieldName(h.Header):
		return api.Invalid("auth.header", "%q is not a header's name", h.Header)
	case !httpguts.ValidHeaderFieldValue(h.Prefix):
		return api.Invalid("auth.prefix", "it holds a line break or another control character")
	}
	return present("auth.secret", h.Secret)
}

func (h *HMAC) hash() hash.Hash {
	switch h.Algorithm {
	case "sha1":
		return sha1.New()
	case "sha384":
		return sha512.New384()
	case "sha512":
		return sha512.New()
	}
	return sha256.New()
}

func (h *HMAC) sum(body []byte) []byte {
	mac := hmac.New(h.hash, []byte(chomp(h.Secret)))
	mac.Write(body)
	return mac.Sum(nil)
}

func (h *HMAC) sign(body []byte) string {
	if h.Encoding == "base64" {
		return h.Prefix + base64.StdEncoding.EncodeToString(h.sum(body))
	}
	return h.Prefix + hex.EncodeToString(h.sum(body))
}

// signature returns the bytes that a header's value spells, or nil.
func (h *HMAC) signature(value string) []byte {
	decode := hex.DecodeString
	if h.Encoding == "base64" {
		decode = base64.StdEncoding.DecodeString
	}
	text, ok := strings.CutPrefix(value, h.Prefix)
	if signature, err := decode(text); ok && err == nil {
		return signature
	}
	return nil
}
