package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"net/http"
	"strings"
)

// Inbound is the auth block of a source. One field is set.
type Inbound struct {
	Bearer *Bearer `json:"bearer" doc:"Requests must carry this token."`
	Basic  *Basic  `json:"basic" doc:"Requests must carry this name and password."`
	HMAC   *HMAC   `json:"hmac" doc:"Requests must carry a signature of their body, as webhooks do."`
}

// Check finds what is wrong with the block, if there is one.
func (in *Inbound) Check() error {
	switch {
	case in == nil:
		return nil
	case in.Basic != nil:
		if err := present("auth.password", in.Basic.Password); err != nil {
			return err
		}
	}
	return errors.Join(in.Bearer.check(), in.Basic.check(), in.HMAC.check())
}

// Verifier checks requests against an Inbound. The time that it takes says
// nothing of the secret.
type Verifier struct {
	// Header is the canonical name of the header that carries the credentials.
	Header string
	// Scheme names the kind of credentials, as WWW-Authenticate does.
	Scheme string

	digest [sha256.Size]byte // Of the token, so that lengths are always equal.
	hmac   *HMAC
}

// Verifier returns nil for an absent block.
func (in *Inbound) Verifier() *Verifier {
	switch {
	case in == nil:
		return nil
	case in.Bearer != nil:
		return &Verifier{Header: authorization, Scheme: "Bearer", digest: sha256.Sum256([]byte(in.Bearer.token()))}
	case in.Basic != nil:
		return &Verifier{Header: authorization, Scheme: "Basic", digest: sha256.Sum256([]byte(in.Basic.token()))}
	}
	return &Verifier{Header: http.CanonicalHeaderKey(in.HMAC.Header), Scheme: "HMAC", hmac: in.HMAC}
}

// AdmitsHeader checks all that can be checked before the body is read.
func (v *Verifier) AdmitsHeader(header http.Header) bool {
	value := header.Get(v.Header)
	if v.hmac != nil {
		return len(v.hmac.signature(value)) > 0
	}
	scheme, token, _ := strings.Cut(value, " ")
	digest := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return hmac.Equal(digest[:], v.digest[:]) && strings.EqualFold(scheme, v.Scheme)
}

// AdmitsBody finishes the check of a request that AdmitsHeader let in.
func (v *Verifier) AdmitsBody(header http.Header, body []byte) bool {
	return v.hmac == nil || hmac.Equal(v.hmac.signature(header.Get(v.Header)), v.hmac.sum(body))
}
