package reference_test

import (
	"flag"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/reference"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

type settings struct {
	URL     api.Template      `json:"url" flowd:"required" doc:"Where to post, as a | b."`
	Method  string            `json:"method" default:"POST" enum:"GET,POST,PUT" flowd:"fixed" doc:"The request's method, which is a long enough subject to need a second line in a terminal."`
	Wait    time.Duration     `json:"wait" default:"1s" min:"1ms" max:"1h" excludes:"tries"`
	Tries   int               `json:"tries" default:"3" min:"1"`
	Headers map[string]string `json:"headers"`
	Copies  []string          `json:"copies" refs:"queue,topic"`
	Rules   []struct {
		Status int `json:"status" max:"599"`
	} `json:"rule" doc:"A rule."`
	Auth struct {
		None   *struct{} `json:"none" doc:"Sends nothing."`
		Bearer *struct {
			Token string `json:"token" flowd:"secret"`
			TLS   struct {
				CA string `json:"ca" flowd:"path"`
			} `json:"tls"`
		} `json:"bearer" doc:"Sends a token."`
	} `json:"auth" flowd:"choice" default:"none"`
}

func spec() api.Spec {
	return api.Describe[settings](api.Spec{
		Name: "post",
		Doc:  "Posts the `body`.\nIt waits.\n\n- one\n- two\n\n```hcl\nqueue \"a\" {\n  ttl = \"1s\"\n}\n```\n\nThat is all.",
	}).Spec
}

func TestRendering(t *testing.T) {
	for path, got := range map[string]string{
		"testdata/handler.md":  reference.Page([]reference.Entry{{Role: reference.Handler, Spec: spec()}})[1:],
		"testdata/handler.txt": reference.Text(reference.Handler, spec()),
	} {
		if *update {
			if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(path); err != nil || got != string(want) {
			t.Errorf("%s (%v): got:\n%s", path, err, got)
		}
	}
}

func TestRoleDecidesTitleAndEvaluation(t *testing.T) {
	small := api.Spec{Name: "x", Fields: []api.Field{{Name: "a", Type: api.Type{Kind: api.KindBool}}}}
	for role, want := range map[reference.Role]string{
		reference.Handler: "handler \"x\"\n\n  a (bool; per message)\n",
		reference.Block:   "x\n\n  a (bool; per message)\n",
		reference.Source:  "source \"x\"\n\n  a (bool; fixed)\n",
		reference.Trigger: "trigger \"x\"\n\n  a (bool; fixed)\n",
		reference.Plugin:  "plugin \"x\"\n\n  a (bool; fixed)\n",
	} {
		if got := reference.Text(role, small); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSwitchCaseIsPerMessage(t *testing.T) {
	got := reference.Text(reference.Handler, api.Describe[struct {
		Cases []struct {
			When bool `json:"when"`
		} `json:"case"`
	}](api.Spec{Name: "switch"}).Spec)
	if want := "handler \"switch\"\n\n  case (block, repeatable)\n\ncase\n\n  when (bool; per message)\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestControlCharactersAreDropped(t *testing.T) {
	const escape = "\x1b[2J\r\u202e"
	hostile := api.Spec{Name: escape, Doc: escape, Fields: []api.Field{
		{Name: escape, Doc: escape, Default: escape, Min: escape, Enum: []string{escape}, Refs: []string{escape}},
		{Name: escape, Type: api.Type{Kind: api.KindChoice, Fields: []api.Field{{Name: escape, Doc: escape}}}},
	}}
	if got := reference.Text(reference.Block, hostile) + reference.Page([]reference.Entry{{Role: reference.Block, Spec: hostile}}); strings.ContainsAny(got, "\x1b\r\u202e") {
		t.Errorf("got %q", got)
	}
}
