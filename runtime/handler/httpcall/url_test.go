package httpcall

import (
	"net/url"
	"strings"
	"testing"

	"github.com/flowd/flowd/plugins/api"
)

// These tests only compute: no host named here is ever called.
func TestRender(t *testing.T) {
	hosts, err := parseHosts([]string{"API.example", "*.shops.example", "db.example:81", "any.example:*", "[::1]:82"})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		parts api.Template
		want  string // A URL, or part of an error.
	}{
		{api.Template{"http://a/c/", "x/../y?z#w", "/o"}, "http://a/c/x%2F..%2Fy%3Fz%23w/o"},
		{api.Template{"http://a/é b/", "x/y"}, "http://a/%C3%A9%20b/x%2Fy"},
		{api.Template{"http://a/%", "2F"}, "http://a/%252F"},
		{api.Template{"http://a/%20?q=", "1&admin=1 +", "&p=/", ".."}, "http://a/%20?q=1%26admin%3D1%20%2B&p=/.."},
		{api.Template{"http://a?q=", ""}, "http://a?q="},
		{api.Template{"http://a/../v", "", "/", "%2e%2e", "\n"}, "http://a/../v/%252e%252e"},
		{api.Template{"http://a/c/", "..", "/o"}, `cannot be ".."`},
		{api.Template{"http://a/c/.", ".", "?x"}, `cannot be ".."`},
		{api.Template{"http://a/c/", ".", "", "."}, `cannot be ".."`},
		{api.Template{"http://a/c/", ""}, `cannot be ""`},
		{api.Template{"https://", "api.example", "/x"}, "https://api.example/x"},
		{api.Template{"https://", "acme", ".shops.example:8443/"}, "https://acme.shops.example:8443/"},
		{api.Template{"http://", "db.example:81"}, "http://db.example:81"},
		{api.Template{"http://any.example:", "9"}, "http://any.example:9"},
		{api.Template{"http://", "[::1]:82"}, "http://[::1]:82"},
		{api.Template{"http://api.example:", "7070"}, "not in allow_hosts"},
		{api.Template{"http://", "api.example:7070"}, "not in allow_hosts"},
		{api.Template{"http://", "badshops.example"}, "not in allow_hosts"},
		{api.Template{"http://api.example", ".other.example"}, "not in allow_hosts"},
		{api.Template{"http://api.example", "@other.example"}, "not a host name"},
		{api.Template{"http://", "other.example/", ".shops.example"}, "not a host name"},
		{api.Template{"", "https://api.example/p/?page=2%20", "&n=", "a&b"}, "https://api.example/p/?page=2%20&n=a%26b"},
		{api.Template{"", "https://other.example/"}, "not in allow_hosts"},
		{api.Template{"", "https://api.example@other.example/"}, "user name"},
		{api.Template{"", "https://[::1%25.shops.example]/"}, "not in allow_hosts"},
		{api.Template{"", "https://api.example/a/%2e%2e/b"}, `cannot be ".."`},
		{api.Template{"", "http://api.example/"}, "plain http"},
		{api.Template{"", "ftp://api.example/"}, "must start with"},
		{api.Template{"http", "s", "://a"}, "must start with"},
	} {
		to, err := render(c.parts)
		if err == nil {
			err = hosts.check(to, true)
		}
		if err == nil && to.url.String() != c.want {
			t.Errorf("%q gave %s, want %s", c.parts, to.url, c.want)
		} else if err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gave %v, want %s", c.parts, err, c.want)
		}
	}
}

func FuzzValuesKeepTheirPlace(f *testing.F) {
	f.Add("a/b", "c&d=e")
	f.Add("..", "%zz#")
	f.Fuzz(func(t *testing.T, segment, value string) {
		_, _ = render(api.Template{segment, value}) // It must not panic.
		to, err := render(api.Template{"http://app/ü/", segment, "/end?q=", value, "&z=1"})
		if refused := segment == "" || segment == "." || segment == ".."; refused != (err != nil) {
			t.Fatalf("%q gave %v", segment, err)
		} else if refused {
			return
		}
		segments, query := strings.Split(to.url.EscapedPath(), "/"), to.url.Query()
		got, _ := url.PathUnescape(segments[2])
		if to.url.Host != "app" || len(segments) != 4 || got != segment || len(query) != 2 || query.Get("q") != value {
			t.Fatalf("%q and %q gave %s", segment, value, to.url)
		}
	})
}
