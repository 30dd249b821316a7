package auth

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/handler/handlertest"
)

func TestVerifier(t *testing.T) {
	const body = "what do ya want for nothing?" // RFC 4231, case 2.
	const sum = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"
	bearer := &Inbound{Bearer: &Bearer{Token: "s3cret\n"}}
	basic := &Inbound{Basic: &Basic{Username: "ann", Password: "pw"}}
	signed := &Inbound{HMAC: &HMAC{Secret: "Jefe", Header: "x-sig", Prefix: "sha256="}}
	for _, c := range []struct {
		block *Inbound
		value string
		want  bool
	}{
		{bearer, "Bearer s3cret", true}, {bearer, "bearer  s3cret", true},
		{bearer, "", false}, {bearer, "Bearer s3cre", false}, {bearer, "Basic s3cret", false}, {bearer, "s3cret", false},
		{basic, "Basic YW5uOnB3", true}, {basic, "Basic YW5uOnB4", false}, {basic, "Bearer YW5uOnB3", false},
		{signed, "sha256=" + sum, true}, {signed, "sha256=" + strings.ToUpper(sum), true},
		{signed, sum, false}, {signed, "sha256=", false}, {signed, "sha256=" + sum[:62], false}, {signed, "sha256=" + sum + "zz", false},
	} {
		verifier := c.block.Verifier()
		header := http.Header{verifier.Header: {c.value}}
		if got := verifier.AdmitsHeader(header) && verifier.AdmitsBody(header, []byte(body)); got != c.want {
			t.Errorf("%s %q: admitted is %v", verifier.Scheme, c.value, got)
		}
	}
}

func TestSignaturesVerify(t *testing.T) {
	for algorithm, size := range map[string]int{"sha1": 20, "sha256": 32, "sha384": 48, "sha512": 64} {
		for _, encoding := range []string{"hex", "base64"} {
			block := &HMAC{Secret: "k", Header: "X-Sig", Prefix: "v1=", Algorithm: algorithm, Encoding: encoding}
			credential, _ := (&Outbound{HMAC: block}).Signer(nil).Sign(t.Context(), []byte("a"))
			header, verifier := http.Header{credential.Header: {credential.Token}}, (&Inbound{HMAC: block}).Verifier()
			if len(block.signature(credential.Token)) != size || !verifier.AdmitsBody(header, []byte("a")) || verifier.AdmitsBody(header, []byte("b")) {
				t.Errorf("%s in %s: %s", algorithm, encoding, credential.Token)
			}
		}
	}
}

func TestCheck(t *testing.T) {
	handlertest.WantError(t, (&Inbound{Bearer: &Bearer{Token: "\n"}}).Check(), "auth.token: it is empty")
	handlertest.WantError(t, (&Inbound{Basic: &Basic{Username: "ann"}}).Check(), "auth.password: it is empty")
	handlertest.WantError(t, (&Inbound{HMAC: &HMAC{Header: "X-Sig"}}).Check(), "auth.secret: it is empty")
	handlertest.WantError(t, (&Outbound{HMAC: &HMAC{Header: "X Sig", Secret: "k"}}).Check(), "auth.header")
	handlertest.WantError(t, (&Outbound{Bearer: &Bearer{Token: "a\r\nb"}}).Check(), "line break")
	handlertest.WantError(t, (&Outbound{OAuth2: &OAuth2{TokenURL: "id.example/token"}}).Check(), "auth.token_url")
}

// issuer is a token endpoint with no network under it, so that time can be faked.
type issuer struct {
	status, asked int
}

func (i *issuer) RoundTrip(request *http.Request) (*http.Response, error) {
	i.asked++
	time.Sleep(time.Second)
	body := fmt.Sprintf(`{"access_token":"t%d","expires_in":600}`, i.asked)
	if i.status != http.StatusOK {
		body = `{"error":"invalid_client","error_description":"hunter2 is wrong"}`
	}
	header := http.Header{"Content-Type": {"application/json"}, "Retry-After": {"9"}}
	return &http.Response{StatusCode: i.status, Header: header, Body: io.NopCloser(strings.NewReader(body)), Request: request}, nil
}

func signerFor(endpoint *issuer) *Signer {
	return (&Outbound{OAuth2: &OAuth2{TokenURL: "https://id.example/token?k=hunter2", ClientID: "c", ClientSecret: "hunter2"}}).Signer(endpoint)
}

func TestTokenIsSharedAndRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signer := signerFor(&issuer{status: http.StatusOK})
		everyoneGets := func(want string) {
			var workers sync.WaitGroup
			for range 20 {
				workers.Go(func() {
					if got, err := signer.Sign(t.Context(), nil); got.Token != want {
						t.Errorf("got %q and %v, want %s", got.Token, err, want)
					}
				})
			}
			workers.Wait()
		}
		everyoneGets("t1")
		time.Sleep(9 * time.Minute)
		everyoneGets("t1")
		time.Sleep(45 * time.Second)
		everyoneGets("t2")
		signer.Refused(Credential{Token: "t1"})
		everyoneGets("t2")
		signer.Refused(Credential{Token: "t2"})
		everyoneGets("t3")
	})
}

func TestTokenFailureIsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		endpoint := &issuer{status: http.StatusBadRequest}
		signer := signerFor(endpoint)
		_, err := signer.Sign(t.Context(), nil)
		handlertest.WantFailure(t, err, api.Unavailable, `id.example/token: status 400, error code "invalid_client"`)
		if _, wait := api.Classify(err); wait != 9*time.Second || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v, with a wait of %s", err, wait)
		}
		endpoint.status = http.StatusOK
		time.Sleep(time.Second)
		if _, err := signer.Sign(t.Context(), nil); err != nil {
			t.Error(err)
		}
	})
}
