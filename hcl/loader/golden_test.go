package loader_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/flowd/flowd/hcl/loader"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

var update = flag.Bool("update", false, "rewrite the want files in testdata")

// TestGolden runs each case of the archives in testdata. A case is the files up
// to one named "want NAME", which holds the whole error, or the definition. A
// file named args has an option on each line.
func TestGolden(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no archives: %v", err)
	}
	for _, path := range paths {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		start := 0
		for i, want := range archive.Files {
			name, isWant := strings.CutPrefix(want.Name, "want ")
			if !isWant {
				continue
			}
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txtar")+"/"+name, func(t *testing.T) {
				got := runCase(t, archive.Files[start:i])
				if strings.Contains(strings.ToLower(got), "hunter") && !strings.Contains(got, "secrets: ") {
					t.Errorf("a secret is shown:\n%s", got)
				}
				if archive.Files[i].Data = []byte(got); !*update && got != string(want.Data) {
					t.Errorf("got:\n%s\nwant:\n%s", got, want.Data)
				}
			})
			start = i + 1
		}
		if *update {
			write(t, path, string(txtar.Format(archive)))
		}
	}
}

func runCase(t *testing.T, files []txtar.File) string {
	dir := t.TempDir()
	t.Chdir(dir)
	options := loader.Options{Catalogue: catalogue()}
	lists := map[string]*[]string{"path": &options.Paths, "var": &options.Vars, "var-file": &options.VarFiles, "env": &options.Environ}
	for _, file := range files {
		if file.Name != "args" {
			write(t, file.Name, string(file.Data))
			continue
		}
		for line := range strings.Lines(string(file.Data)) {
			option, value, _ := strings.Cut(strings.TrimSpace(line), " ")
			*lists[option] = append(*lists[option], value)
		}
	}
	if options.Paths == nil {
		options.Paths = []string{"a.hcl"}
	}
	return strings.ReplaceAll(outcome(options), dir, "$DIR")
}

func write(t testing.TB, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

// outcome returns Load's error or its definition, as text.
func outcome(options loader.Options) string {
	definition, err := loader.Load(options)
	if err != nil {
		return err.Error() + "\n"
	}
	var out strings.Builder
	if text := changed(&definition.Daemon) + changed(&definition.Broker); text != "" {
		fmt.Fprintf(&out, "flowd%s\n", text)
	}
	for _, d := range definition.Destinations {
		fmt.Fprintf(&out, "%s at %s%s\n", d.Ref, d.Pos, changed(d))
	}
	for _, p := range definition.Plugins {
		fmt.Fprintf(&out, "plugin %s in %s%s config=%s\n", p.Name, p.Dir, changed(p), p.Config.Fixed)
	}
	for _, o := range definition.Owners {
		fmt.Fprintf(&out, "%s at %s%s", o.Ref, o.Pos, changed(o, "retry", "backoff"))
		if o.Retry != *api.Defaults[model.Retry]() || o.Backoff != *api.Defaults[model.Backoff]() {
			fmt.Fprintf(&out, " retry=%v backoff=%v", o.Retry, o.Backoff)
		}
		if own := o.Listener; own != nil {
			fmt.Fprintf(&out, "%s workers=%d-%d%s\n", changed(own), own.MinWorkers, own.MaxWorkers, sample("key", own.Key))
		} else {
			fmt.Fprintf(&out, " %s %s\n", o.Type, o.Config.Fixed)
		}
		dumpChain(&out, "  ", o.Chain)
		dumpChain(&out, "  on_error: ", o.OnError)
		for _, event := range slices.Sorted(maps.Keys(o.Events)) {
			fmt.Fprintf(&out, "  %s:\n", event)
			dumpChain(&out, "    ", o.Events[event])
		}
	}
	if definition.Secrets != nil {
		fmt.Fprintf(&out, "secrets: %q\n", definition.Secrets)
	}
	return out.String()
}

func dumpChain(out *strings.Builder, indent string, chain []*model.Handler) {
	for _, h := range chain {
		fmt.Fprintf(out, "%s%s%s%s %s", indent, h.Type, changed(h), sample("when", h.Condition), h.Config.Fixed)
		for i, name := range h.Config.PerMessage {
			out.WriteString(sample(name, h.Args[i]))
		}
		if h.Names != nil {
			fmt.Fprintf(out, " %v", h.Names)
		}
		out.WriteString(".\n")
		for _, branch := range h.Cases {
			fmt.Fprintf(out, "%s  branch%s\n", indent, sample("when", branch.Condition))
			dumpChain(out, indent+"    ", branch.Chain)
		}
		if h.Called != nil {
			dumpChain(out, indent+"  ", h.Called.Handlers)
		}
	}
}

// changed lists the settings that differ from their defaults.
func changed[C any](settings *C, except ...string) string {
	members := func(value *C) (members map[string]json.RawMessage) {
		encoded, _ := json.Marshal(value)
		_ = json.Unmarshal(encoded, &members)
		return members
	}
	given, defaults := members(settings), members(api.Defaults[C]())
	var text string
	for _, field := range api.FieldsOf[C]() {
		if name := field.Name; string(given[name]) != string(defaults[name]) && !slices.Contains(except, name) {
			text += fmt.Sprintf(" %s=%s", name, given[name])
		}
	}
	return text
}

// sample shows what an expression gives for one message.
func sample(name string, e model.Expr) string {
	if e == nil {
		return ""
	}
	arg, err := e.Eval(&model.Scope{
		Message: api.Message{Body: []byte(`{"id":7,"tenant":"b"}`)},
		Results: []model.Result{{Name: "crm", Status: 200}},
		Error:   &model.Fault{Message: "failed"},
	})
	if err != nil {
		return fmt.Sprintf(" %s→(%v)", name, err)
	}
	return fmt.Sprintf(" %s→%s", name, arg)
}
