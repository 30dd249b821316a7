package loader_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/flowd/flowd/hcl/loader"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// oneFile returns the options that load source as a.hcl.
func oneFile(t *testing.T, source string) loader.Options {
	t.Chdir(t.TempDir())
	write(t, "a.hcl", source)
	return loader.Options{Paths: []string{"a.hcl"}, Catalogue: catalogue()}
}

func mistakes(t *testing.T, options loader.Options) *loader.Error {
	t.Helper()
	definition, err := loader.Load(options)
	report, ok := errors.AsType[*loader.Error](err)
	if !ok || definition != nil {
		t.Fatalf("got %v and the error %v", definition, err)
	}
	return report
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestFolderAsKubernetesMountsIt(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "conf/..2030_01/flow.hcl", "source \"file\" \"in\" {\npaths = [\"x\"]\nhandler \"set\" { body = 1 }\n}")
	write(t, "conf/vendor.hcl/inner.hcl", "broken {")
	for _, skipped := range []string{".hidden.hcl", "#auto.hcl", "flow.hcl~", "flow.hcl.bak", "flow_test.hcl", "FLOW_TEST.HCL"} {
		write(t, "conf/"+skipped, "broken {")
	}
	for link, target := range map[string]string{
		"conf/..data": "..2030_01", "conf/flow.hcl": "..data/flow.hcl", "conf/.#flow.hcl": "nowhere", "alias.hcl": "conf/flow.hcl",
	} {
		if err := os.Symlink(target, link); err != nil {
			t.Skip("symbolic links are not available:", err)
		}
	}
	dir, _ := os.Getwd()
	got := outcome(loader.Options{Paths: []string{"conf/", "conf/flow.hcl", "alias.hcl", "conf/flow_test.hcl", "conf"}, Catalogue: catalogue()})
	expect(t, got, `source.in at conf/flow.hcl:1 file {"codec":{"lines":{"max_frame":1024}},"paths":["`+dir+`/conf/x"]}`+"\n"+`  set name="set" {"body":1}.`+"\n")
}

func TestAnOwnerThatWouldDropEveryMessageIsRefused(t *testing.T) {
	for _, owner := range []string{
		`listener "l" { from = queue.q }`,
		"listener \"l\" {\nfor_each = [\"a\", \"b\"]\nfrom = queue.q\n}",
		"listener \"l\" {\nfrom = queue.q\non_error {\nhandler \"recover\" {}\n}\n}",
		`source "stdin" "in" {}`,
	} {
		if got := outcome(oneFile(t, "queue \"q\" {}\n"+owner)); strings.Count(got, "has no handler") != 1 {
			t.Errorf("%s gave %s", owner, got)
		}
	}
}

func TestFilesAsWindowsSavesThem(t *testing.T) {
	const valid = "trigger \"timer\" \"t\" {\n  every = \"1s\"\n  handler \"set\" {\n    text = <<-END\n      a\n      b\n    END\n  }\n}\n"
	for _, source := range []string{valid, "queue \"q\" { ttl = 5 }\n"} {
		want := outcome(oneFile(t, source))
		expect(t, outcome(oneFile(t, "\uFEFF"+strings.ReplaceAll(source, "\n", "\r\n"))), want)
		expect(t, outcome(oneFile(t, strings.ReplaceAll(source, "\n", "\r"))), want)
		wide := "\xff\xfe" + strings.Join(strings.Split(source, ""), "\x00") + "\x00"
		expect(t, outcome(oneFile(t, wide)), want)
	}
	expect(t, outcome(oneFile(t, strings.Replace(valid, "END", "END ", 1))), outcome(oneFile(t, valid)))
	for source, want := range map[string]string{"q\x00u\x00": "not UTF-8", "\x00q\x00u": "not UTF-8", "queue\u00a0\"q\" {}": "the invisible U+00A0"} {
		if got := outcome(oneFile(t, source)); !strings.Contains(got, want) {
			t.Errorf("%q gave %s", source, got)
		}
	}
}

// numbered repeats format with i and i+1, for each i below count.
func numbered(format string, count int) string {
	var out strings.Builder
	for i := range count {
		fmt.Fprintf(&out, format, i, i+1)
	}
	return out.String()
}

func TestLimits(t *testing.T) {
	const (
		nesting   = "Blocks and brackets nest more than 100 deep"
		operators = "An expression chains more than 2000 operators"
	)
	local := func(parts ...string) string { return "locals {\nx = " + strings.Join(parts, "") + "\n}\n" }
	many := func(part string) string { return strings.Repeat(part, 3000) }
	for name, test := range map[string]struct{ source, want string }{
		"size":             {strings.Repeat(" ", 2<<20+1), "The file is larger than 2MiB"},
		"blocks":           {many("a {\n"), nesting},
		"brackets":         {local(many("[")), nesting},
		"wrong closers":    {local(many("(]")), nesting},
		"templates":        {local(many(`"${`)), nesting},
		"sums":             {local("1", many("+1")), operators},
		"sums over lines":  {local("(1", many("+\n1"), ")"), operators},
		"sums in a for":    {local("{\nfor k in [] : k => 1", many("\n+1"), "}"), operators},
		"sums in brackets": {local(strings.Repeat("(", 30), "1", strings.Repeat(strings.Repeat("+1", 100)+")", 30)), operators},
		"negations":        {local(many("!"), "true"), operators},
		"conditionals":     {local(many("true ? 1 : "), "2"), operators},
		"indexes":          {local("a", many("[b]")), operators},
		"splats":           {local("a", many("[*]")), operators},
		"directives":       {local(`"`, many("%{if true}"), `"`), operators},
		"digits":           {local(many("9")), "A number has more than 1000 digits"},
		"locals":           {"locals {\n" + numbered("a%d = local.a%d\n", 1001) + "a1001 = 1\n}\n", "Locals or chains depend on one another more than 1000 deep"},
		"calls": {
			numbered("chain \"c%d\" {\nhandler \"call\" { chain = chain.c%[2]d }\nhandler \"call\" { chain = chain.c%[2]d }\n}\n", 40) + "chain \"c40\" {}\n",
			"chain.c27 runs more than 10000 handlers",
		},
	} {
		t.Run(name, func(t *testing.T) {
			report := mistakes(t, oneFile(t, test.source))
			if len(report.Diagnostics) != 1 || report.Diagnostics[0].Summary != test.want || len(report.Error()) > 1000 {
				t.Errorf("got %.2000s\nwant only %q, briefly", report.Error(), test.want)
			}
		})
	}
}

func TestLongFlatValuesAreWithinLimits(t *testing.T) {
	source := "locals {\nlist = [" + strings.Repeat("-1, ", 5000) + "]\nmap = {\n" + numbered("k%d = -%d # note\n", 5000) +
		"}\ntext = \"" + strings.Repeat("${1 + 1}", 5000) + "\"\n}\n"
	expect(t, outcome(oneFile(t, source)), "")
}

func TestErrorForms(t *testing.T) {
	report := mistakes(t, oneFile(t, "queue \"q\" {\n\tttl = \"\x1b[2J\u202e\"\n}\n"))
	const detail = `"\x1b[2J\u202e" is not a duration such as "250ms", "30s", "2h" or "7d".`
	var coloured strings.Builder
	if err := report.WriteText(&coloured, true); err != nil {
		t.Fatal(err)
	}
	expect(t, coloured.String(), "\x1b[1ma.hcl:2:8:\x1b[0m \x1b[1;31merror:\x1b[0m Invalid ttl\n"+
		"    2 |  ttl = \"�[2J�\"\n      | \x1b[1;31m       ^^^^^^^\x1b[0m\n  "+detail+"\n")
	var encoded strings.Builder
	if err := json.NewEncoder(&encoded).Encode(report); err != nil {
		t.Fatal(err)
	}
	quoted, _ := json.Marshal(detail)
	expect(t, encoded.String(), `{"diagnostics":[{"file":"a.hcl","line":2,"column":8,"summary":"Invalid ttl","detail":`+string(quoted)+`,"snippet":" ttl = \"�[2J�\""}]}`+"\n")
}

func TestPluginIsAskedOncePerBlock(t *testing.T) {
	options := oneFile(t, `
plugin "vault" {
  config { dsn = "x" }
}
trigger "timer" "t" {
  for_each = ["a", "b"]
  every    = "1s"
  handler "vault.seal" {}
  handler "vault.seal" {}
}`)
	var asked []string
	options.Catalogue.Plugin = func(plugin *model.Plugin) (*api.Offer, error) {
		asked = append(asked, plugin.Name+string(plugin.Config.Fixed))
		return offer(plugin)
	}
	if _, err := loader.Load(options); err != nil || !slices.Equal(asked, []string{"vault"}) {
		t.Errorf("asked for %q; error %v", asked, err)
	}
}

func TestCallsShareTheirChain(t *testing.T) {
	definition, err := loader.Load(oneFile(t, `
chain "c" {}
source "http" "in" {
  handler "call" { chain = chain.c }
  handler "call" { chain = chain.c }
}`))
	if err != nil {
		t.Fatal(err)
	}
	if calls := definition.Owners[0].Chain; calls[0].Called == nil || calls[0].Called != calls[1].Called {
		t.Errorf("the calls run %p and %p", calls[0].Called, calls[1].Called)
	}
}

func TestSpecsAreDocumented(t *testing.T) {
	specs := append(loader.Blocks(), loader.OwnerSpec(), loader.HandlerSpec())
	for _, handler := range loader.Handlers() {
		specs = append(specs, handler.Spec)
	}
	var names []string
	var check func(path, doc string, fields []api.Field)
	check = func(path, doc string, fields []api.Field) {
		if !strings.HasSuffix(doc, ".") {
			t.Errorf("%s has the doc %q", path, doc)
		}
		for _, field := range fields {
			check(path+"."+field.Name, field.Doc, field.Type.Fields)
		}
	}
	for _, spec := range specs {
		names = append(names, spec.Name)
		check(spec.Name, spec.Doc, spec.Fields)
	}
	expect(t, strings.Join(names, " "), "variable locals flowd broker queue topic plugin chain listener owner handler switch call")
}

func TestManualSamplesLoad(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	samples := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindAllSubmatch(page, -1)
	if len(samples) == 0 {
		t.Fatal("the page has no samples")
	}
	for _, sample := range samples {
		if _, err := loader.Load(oneFile(t, string(sample[1]))); err != nil {
			t.Errorf("%s\n%v", sample[1], err)
		}
	}
}

func FuzzLoad(f *testing.F) {
	archives, _ := filepath.Glob("testdata/*.txtar")
	for _, path := range archives {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			f.Fatal(err)
		}
		for _, file := range archive.Files {
			if strings.HasSuffix(file.Name, ".hcl") {
				f.Add(string(file.Data))
			}
		}
	}
	path := filepath.Join(f.TempDir(), "a.hcl")
	f.Fuzz(func(t *testing.T, source string) {
		if regexp.MustCompile(`file\w*\s*\(`).MatchString(source) {
			t.Skip("it could read any file")
		}
		write(t, path, source)
		options := loader.Options{Paths: []string{path}, Catalogue: catalogue()}
		definition, err := loader.Load(options)
		if err == nil {
			checkResolved(t, definition)
			return
		}
		text := err.Error()
		if text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
			t.Errorf("the error is not plain text: %q", text)
		}
		expect(t, outcome(options), text+"\n")
	})
}

// checkResolved checks that no mistake was passed over in silence.
func checkResolved(t *testing.T, definition *model.Definition) {
	for _, owner := range definition.Owners {
		if own := owner.Listener; own != nil && !slices.ContainsFunc(definition.Destinations, func(d *model.Destination) bool { return d.Ref == own.From }) {
			t.Errorf("%s takes from %q", owner.Ref, own.From)
		}
		model.Walk(slices.Concat(owner.Chain, owner.OnError), func(h *model.Handler) {
			if h.Type == "send" && len(h.Names["to"]) == 0 || h.Type == model.HandlerCall && h.Called == nil {
				t.Errorf("the %s at %s names nothing", h.Type, h.Pos)
			}
		})
	}
}

func BenchmarkLoadListeners(b *testing.B) {
	const listener = `
queue "q%[1]d" {}
listener "l%[1]d" {
  from        = queue.q%[1]d
  concurrency = "2-16"
  order_by    = body.customer.id
  retry { attempts = 3 }
  handler "http" {
    url  = "http://app/customers/${body.customer.id}"
    into = "crm"
  }
  handler "set" { body = merge(body, { tier = result.crm.body.tier }) }
  handler "send" { to = queue.q%[2]d }
}
`
	for _, count := range []int{10, 1000, 5000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			path := filepath.Join(b.TempDir(), "a.hcl")
			write(b, path, numbered(listener, count)+fmt.Sprintf("queue \"q%d\" {}\n", count))
			options := loader.Options{Paths: []string{path}, Catalogue: catalogue()}
			b.ReportAllocs()
			for b.Loop() {
				if _, err := loader.Load(options); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
