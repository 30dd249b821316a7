package loader_test

import (
	"slices"
	"testing"

	"github.com/flowd/flowd/hcl/loader"
)

func TestWhatIsInOrMadeOfASecretIsSecret(t *testing.T) {
	const pw = "variable \"pw\" {\nsensitive = true\ndefault = \"open-sesame\"\n}\n"
	for source, want := range map[string][]string{
		pw + `locals { a = "Basic ${base64encode("me:${var.pw}")}" }`:      {"bWU6b3Blbi1zZXNhbWU=", "open-sesame"},
		pw + `locals { a = [for x in [var.pw, "left-alone"] : upper(x)] }`: {"OPEN-SESAME", "open-sesame"},
		pw + `locals { a = strrev(upper(var.pw)) }`:                        {"EMASES-NEPO", "OPEN-SESAME", "open-sesame"},
		// These only carry the secret, or what stands beside it.
		pw + `locals { a = format("https://example.com/%s", var.pw) }`:                      {"open-sesame"},
		pw + `locals { a = keys({ first_tenant = var.pw }) }`:                               {"open-sesame"},
		pw + `locals { a = jsondecode(jsonencode({ host = "example.com", pw = var.pw })) }`: {"open-sesame"},
		// It is not known to be secret until after it is used.
		"locals {\na = \"open-sesame\"\nb = upper(local.a)\n}\nflowd { api_token = local.a }": {"OPEN-SESAME", "open-sesame"},

		`locals { a = jsondecode(sensitive("[\"me\", \"open-sesame\"]")) }`: {`["me", "open-sesame"]`, "me", "open-sesame"},
		`locals { a = [base64encode(sensitive("pw")), upper("pwd")] }`:      {"cHc=", "pw"},
		`locals { a = sensitive("amqp://me:x@host") }`:                      {"amqp://me:x@host", "x"},
		`locals { a = sensitive("amqp://me:a%2Fb@c@host/v") }`:              {"a%2Fb@c", "a/b@c", "amqp://me:a%2Fb@c@host/v"},
		`locals { a = sensitive("db://host:5432/x?password=a+bc&y=zzzz") }`: {"a bc", "a+bc", "db://host:5432/x?password=a+bc&y=zzzz"},
		`locals { a = sensitive("host=db password='a bc' user=name") }`:     {"a bc", "host=db password='a bc' user=name"},
	} {
		definition, err := loader.Load(oneFile(t, source+"\nqueue \"q\" {}\n"))
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		if !slices.Equal(definition.Secrets, want) {
			t.Errorf("%s\nhas the secrets %q, not %q", source, definition.Secrets, want)
		}
	}
}
