package auth

import (
	"context"
	"errors"
	"net/http"
)

// Outbound is the auth block of a handler. One field is set.
type Outbound struct {
	Bearer *Bearer `json:"bearer" doc:"Sends this token."`
	Basic  *Basic  `json:"basic" doc:"Sends this name and password."`
	HMAC   *HMAC   `json:"hmac" doc:"Sends a signature of the body."`
	OAuth2 *OAuth2 `json:"oauth2" doc:"Sends a token got with OAuth 2 client credentials. It is kept until it expires or is answered with 401."`
}

// Check finds what is wrong with the block, if there is one.
func (out *Outbound) Check() error {
	if out == nil {
		return nil
	}
	return errors.Join(out.Bearer.check(), out.Basic.check(), out.HMAC.check(), out.OAuth2.check())
}

// Credential is a header that proves who sends a request.
type Credential struct {
	Header string
	// The header's value is Scheme followed by Token.
	Scheme, Token string
}

// Signer gives the credentials of an Outbound. It is safe for concurrent use.
type Signer struct {
	fixed  Credential
	hmac   *HMAC
	tokens *tokenCache
}

// Signer returns nil for an absent block. Tokens are fetched over transport.
func (out *Outbound) Signer(transport http.RoundTripper) *Signer {
	switch {
	case out == nil:
		return nil
	case out.Bearer != nil:
		return &Signer{fixed: Credential{authorization, "Bearer ", out.Bearer.token()}}
	case out.Basic != nil:
		return &Signer{fixed: Credential{authorization, "Basic ", out.Basic.token()}}
	case out.HMAC != nil:
		return &Signer{hmac: out.HMAC}
	}
	return &Signer{tokens: newTokenCache(out.OAuth2, transport)}
}

// Sign returns the credential for a request with this body. An error is
// Unavailable, as it is never the message's fault.
func (s *Signer) Sign(ctx context.Context, body []byte) (Credential, error) {
	switch {
	case s.hmac != nil:
		return Credential{Header: s.hmac.Header, Token: s.hmac.sign(body)}, nil
	case s.tokens != nil:
		token, err := s.tokens.get(ctx)
		return Credential{authorization, "Bearer ", token}, err
	}
	return s.fixed, nil
}

// Refused tells s that a credential was answered with 401, and reports whether
// Sign can give another.
func (s *Signer) Refused(credential Credential) bool {
	if s.tokens != nil {
		s.tokens.forget(credential.Token)
	}
	return s.tokens != nil
}
