package settings

import (
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

type example struct {
	URL   string             `json:"url" flowd:"required"`
	Wait  time.Duration      `json:"wait" default:"1s" max:"1m"`
	Sizes []api.Size         `json:"sizes" excludes:"tags"`
	Tags  map[string]*string `json:"tags"`
	TLS   *struct {
		Verify bool `json:"verify" default:"true"`
	} `json:"tls"`
}

func TestConfig(t *testing.T) {
	type values = map[string]any
	for want, given := range map[string]values{
		`{"url":"a","wait":1000000000}`:                                     {"url": "a"},
		`{"sizes":[1024,7],"tls":{"verify":true},"url":"a","wait":5000000}`: {"url": "a", "wait": 5 * time.Millisecond, "sizes": []any{"1KiB", 7}, "tls": values{}},
		`{"tags":{"a":null,"b":"true"},"url":"a","wait":2000000000}`:        {"url": "a", "wait": "2s", "tags": values{"a": nil, "b": true}},
		"url: it is required":                                               nil,
		"uri: there is no such setting":                                     {"uri": "a"},
		"wait: 2m is more":                                                  {"url": "a", "wait": "2m"},
		"url: the value is not a string":                                    {"url": []int{1}},
		"sizes: it cannot be given with tags":                               {"url": "a", "sizes": []int{1}, "tags": values{}},
	} {
		config, err := Config(api.Describe[example](api.Spec{}), given)
		got := string(config.Fixed)
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%v gave %s, want %s", given, got, want)
		}
	}
}
