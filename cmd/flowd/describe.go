package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"github.com/spf13/cobra"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/hcl/loader"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
	"github.com/flowd/flowd/runtime/reference"
)

// roles are the kinds of entry, in the order in which they are printed.
var roles = []reference.Role{reference.Block, reference.Plugin, reference.Handler, reference.Source, reference.Trigger, reference.Function}

type describer struct {
	program  string
	load     loader.Options
	markdown bool
}

func describeCommand() *cobra.Command {
	var d describer
	cmd := &cobra.Command{
		Use:   "describe [KIND] [NAME]",
		Short: "Print the reference of a block, handler, source, trigger, function or plugin",
		Long: `Print the settings of whatever has this name, or with no name list what there is.

KIND is block, handler, source, trigger, function or plugin. In the plural, and
alone, it lists that kind. "owner" and "handler" have the settings that every
listener, source and trigger, and every handler, take.`,
		Example: `  flowd describe
  flowd describe queue
  flowd describe handler http
  flowd describe functions
  flowd describe --plugin ./flowd-plugin-redact
  flowd describe --flows flows/ redact.fields`,
		Args: arguments(0, 2),
		RunE: d.run,
	}
	cmd.Flags().Var((*filledFlag)(&d.program), "plugin", "describe what this plugin's `program` offers")
	cmd.Flags().StringArrayVar(&d.load.Paths, "flows", nil, "also know the plugins that the flows at this `path` declare; may be repeated")
	cmd.Flags().BoolVar(&d.markdown, "markdown", false, "print Markdown, as for a page of a manual")
	variableFlags(cmd, &d.load)
	jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("json", "markdown")
	cmd.MarkFlagsMutuallyExclusive("plugin", "flows")
	return cmd
}

func (d *describer) run(cmd *cobra.Command, args []string) error {
	f := newFlows(cmd)
	defer f.close()
	var entries []reference.Entry
	if d.program == "" {
		entries = builtInEntries(&f.catalogue)
	}
	if err := d.startPlugins(cmd, f); err != nil {
		return err
	}
	entries = append(entries, pluginEntries(f)...)
	slices.SortStableFunc(entries, func(a, b reference.Entry) int { return slices.Index(roles, a.Role) - slices.Index(roles, b.Role) })
	entries, named, err := lookUp(entries, args)
	if err != nil {
		return err
	}

	out := newScreen(cmd.OutOrStdout())
	switch {
	case wantsJSON(cmd):
		for _, entry := range entries {
			if err := out.json(entry); err != nil {
				return err
			}
		}
	case d.markdown:
		_, err = io.WriteString(out, reference.Page(entries))
	case named || d.program != "":
		texts := make([]string, len(entries))
		for i, entry := range entries {
			texts[i] = entry.Text()
		}
		_, err = io.WriteString(out, strings.Join(texts, "\n"))
	default:
		err = listEntries(out, entries, len(args) == 0)
	}
	return err
}

// startPlugins lets flows with mistakes through, if they started a plugin: a
// plugin's reference is most wanted while its flow is being written.
func (d *describer) startPlugins(cmd *cobra.Command, f *flows) error {
	if d.program != "" {
		alias := strings.TrimPrefix(filepath.Base(d.program), "flowd-plugin-")
		_, err := f.launch(cmd.Context(), &model.Plugin{Name: strings.TrimSuffix(alias, filepath.Ext(alias)), Command: []string{d.program}, Dir: "."})
		return err
	}
	if len(d.load.Paths) == 0 {
		return nil
	}
	err := f.read(cmd.Context(), d.load)
	if err == nil || len(f.plugins) == 0 {
		return reportMistakes(cmd, err)
	}
	_, err = fmt.Fprintln(cmd.ErrOrStderr(), `The flows have mistakes, so a plugin may be missing here: "flowd validate" lists them.`)
	return err
}

func builtInEntries(c *catalogue) (entries []reference.Entry) {
	for _, spec := range append(loader.Blocks(), loader.OwnerSpec(), loader.HandlerSpec(), loader.TestSpec()) {
		entries = append(entries, reference.Entry{Role: reference.Block, Spec: spec})
	}
	add := func(role reference.Role, components []api.Component) {
		slices.SortFunc(components, func(a, b api.Component) int { return cmp.Compare(a.Spec.Name, b.Spec.Name) })
		for _, component := range components {
			entries = append(entries, reference.Entry{Role: role, Spec: component.Spec})
		}
	}
	handlers, sources, triggers := c.components()
	add(reference.Handler, append(handlers, loader.Handlers()...))
	add(reference.Source, sources)
	add(reference.Trigger, triggers)
	for _, fn := range expr.Functions() {
		entries = append(entries, reference.Entry{Role: reference.Function, Spec: api.Spec{Name: fn.Name, Doc: fn.Doc}, Group: fn.Group, Signature: fn.Signature})
	}
	return entries
}

func pluginEntries(f *flows) (entries []reference.Entry) {
	add := func(role reference.Role, name string, spec api.Spec) {
		spec.Name = name
		entries = append(entries, reference.Entry{Role: role, Spec: spec})
	}
	for _, alias := range slices.Sorted(maps.Keys(f.plugins)) {
		offer := f.plugins[alias].Offer()
		add(reference.Plugin, alias, offer.Config.Spec)
		for _, handler := range offer.Handlers {
			add(reference.Handler, alias+"."+handler.Spec.Name, handler.Spec)
		}
		for _, offered := range offer.Sources {
			add(reference.Source, alias+"."+offered.Spec.Name, offered.Spec)
		}
	}
	return entries
}

// lookUp returns the entries that the arguments pick, and whether they gave a name.
func lookUp(entries []reference.Entry, args []string) (found []reference.Entry, named bool, err error) {
	if len(args) == 0 {
		return entries, false, nil
	}
	name, among := args[len(args)-1], "block, handler, source, trigger or function"
	role := reference.Role(strings.TrimSuffix(args[0], "s"))
	isRole := slices.Contains(roles, role)
	// "handler" and "plugin" alone are the names of blocks.
	isName := len(args) == 1 && slices.ContainsFunc(entries, func(e reference.Entry) bool { return e.Name == name })
	if isRole && !isName {
		entries, among = slices.DeleteFunc(entries, func(e reference.Entry) bool { return e.Role != role }), string(role)
		if len(args) == 1 && len(entries) > 0 {
			return entries, false, nil
		} else if len(entries) == 0 {
			return nil, false, fmt.Errorf("there are no %ss here; --plugin PROGRAM or --flows PATH names plugins to describe", role)
		}
	} else if len(args) == 2 {
		return nil, false, fmt.Errorf("%q is not a kind: use block, handler, source, trigger, function or plugin", args[0])
	}
	var names []string
	for _, entry := range entries {
		if names = append(names, entry.Name); entry.Name == name || strings.HasPrefix(entry.Name, name+".") {
			found = append(found, entry)
		}
	}
	if len(found) > 0 {
		return found, true, nil
	}
	advice := `"flowd describe" lists them`
	if near := expr.Suggest(name, names); near != "" {
		advice = fmt.Sprintf("did you mean %q?", near)
	} else if strings.ContainsAny(name, "./") {
		advice = "for a plugin's, add --plugin PROGRAM or --flows PATH"
	}
	return nil, false, fmt.Errorf("no %s is named %q; %s", among, name, advice)
}

// listEntries prints a line for each entry, under its kind. If brief, it gives
// functions, which are many, by name alone.
func listEntries(out io.Writer, entries []reference.Entry, brief bool) error {
	t := newTable(out)
	var role reference.Role
	var functions []string
	for _, entry := range entries {
		if entry.Role != role {
			if role != "" {
				t.row()
			}
			role = entry.Role
			t.row(strings.ToUpper(string(role)) + "S")
		}
		if brief && role == reference.Function {
			functions = append(functions, entry.Name)
		} else {
			t.row("  "+entry.Name, entry.Summary())
		}
	}
	slices.Sort(functions)
	for line := range strings.Lines(wordwrap.WrapString(strings.Join(functions, " "), 78)) {
		t.row("  " + strings.TrimSpace(line))
	}
	t.row()
	t.row(`"flowd describe NAME" prints one in full.`)
	return t.Flush()
}
