// Package loader turns flow files into a model.Definition, or into a list of
// everything that is wrong with them.
//
// Load parses the files, declares each block's name, and then reads the
// blocks, a file of this package for each type. Variables, locals, for_each
// and chains are read when first needed, so their order does not matter.
// Whatever depends on a mistake fails silently, so that it is reported once.
package loader

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/runtime/model"
)

// Options says what to load.
type Options struct {
	// Paths are flow files, and folders of them.
	Paths []string
	// Vars are "name=value". They win over VarFiles, which win over Environ's
	// FLOWD_VAR_name. Within each, a later one wins.
	Vars     []string
	VarFiles []string
	// Environ is the environment, as os.Environ gives it.
	Environ   []string
	Catalogue model.Catalogue
	// OnRead, if set, is told of each file and folder before it is read.
	OnRead func(path string)
	// Tests, if set, are read into the definition. Their variables win over Vars.
	Tests *TestGroup
}

// loader is the state of one Load.
type loader struct {
	catalogue model.Catalogue
	onRead    func(path string)
	tests     *TestGroup
	schema    *schema
	environ   map[string]string
	files     map[string]*file
	diags     hcl.Diagnostics
	// hints holds the advice on each unknown reference.
	hints map[string]string
	// partial says that some declarations could not be read, so that a name
	// that is not known may yet be right.
	partial bool

	// declared holds the named blocks and the locals, by kind and name.
	declared map[string]map[string]*declaration
	// reading are the declarations that are being read, outermost first.
	reading []*declaration
	// claimed holds every destination and owner, by its reference in lower case.
	claimed map[string]claimant

	handlers, sources, triggers types
	// results are the names of every into.
	results      map[string]bool
	destinations map[model.Ref]destination
	listeners    []listener
	stdin        *model.Owner
	ports        ports
	// unhandled are the listeners and sources that have no handler.
	unhandled []*declaration
	// places has where each handler stands.
	places map[*model.Handler]hcl.Range

	totals     totals
	secrets    secrets
	calls      []computation
	definition model.Definition
}

// Load reads and checks a configuration. Its error is always an *Error.
func Load(options Options) (*model.Definition, error) {
	l := newLoader(options)
	var files []*file
	paths := l.flowFiles(options.Paths, options.VarFiles)
	unread := l.failed()
	for _, path := range paths {
		if f := l.parse(path, false); f != nil {
			files = append(files, f)
		}
	}
	l.partial = len(files) < len(paths) || unread
	for _, f := range files {
		l.declareAll(f.body)
	}

	l.readVariables(options.Vars, options.VarFiles)
	l.each(blockLocals, func(d *declaration) { l.local(d, d.at) })
	l.readDaemon()
	l.readBroker()
	l.each(model.KindQueue, l.readDestination)
	l.each(model.KindTopic, l.readDestination)
	l.each(blockPlugin, l.readPlugin)
	l.each(model.KindChain, func(d *declaration) { l.chain(d, d.at) })
	l.each(model.KindListener, l.readListener)
	l.each(model.KindSource, l.readSource)
	l.each(model.KindTrigger, l.readTrigger)
	l.each(model.KindChain, l.checkUnusedChain)
	l.checkConsumers()
	l.checkPlacements()
	l.checkUnhandled()
	if l.tests != nil && !l.failed() {
		l.readTests()
	}
	if l.failed() {
		return nil, l.report()
	}

	definition := l.definition
	slices.SortFunc(definition.Destinations, func(a, b *model.Destination) int { return cmp.Compare(a.Ref, b.Ref) })
	slices.SortFunc(definition.Owners, func(a, b *model.Owner) int { return cmp.Compare(a.Ref, b.Ref) })
	definition.Secrets = l.secrets.complete(l.calls)
	return &definition, nil
}

func newLoader(options Options) *loader {
	l := &loader{
		catalogue:    options.Catalogue,
		onRead:       options.OnRead,
		definition:   model.Definition{Authorities: map[string]model.Digest{}, Blank: map[string]bool{}},
		tests:        options.Tests,
		schema:       newSchema(),
		environ:      map[string]string{},
		files:        map[string]*file{},
		declared:     map[string]map[string]*declaration{},
		handlers:     newTypes(blockHandler, slices.Concat(options.Catalogue.Handlers, Handlers())),
		sources:      newTypes(model.KindSource, options.Catalogue.Sources),
		triggers:     newTypes(model.KindTrigger, options.Catalogue.Triggers),
		claimed:      map[string]claimant{},
		places:       map[*model.Handler]hcl.Range{},
		ports:        ports{tenants: map[string][]tenant{}, routes: map[string]*model.Owner{}},
		hints:        map[string]string{},
		results:      map[string]bool{},
		destinations: map[model.Ref]destination{},
		secrets:      secrets{values: map[string]bool{}, derived: map[string]bool{}},
	}
	if l.onRead == nil {
		l.onRead = func(string) {}
	}
	for _, entry := range options.Environ {
		name, value, _ := strings.Cut(entry, "=")
		l.environ[name] = value
	}
	return l
}

// fail records a mistake. A range without a line stands for its whole file.
func (l *loader) fail(at hcl.Range, summary, detail string) {
	l.diags = append(l.diags, &hcl.Diagnostic{Severity: hcl.DiagError, Summary: summary, Detail: detail, Subject: &at})
}

func (l *loader) failed() bool { return len(l.diags) > 0 }

func position(at hcl.Range) model.Position {
	return model.Position{File: at.Filename, Line: at.Start.Line}
}

// hint offers the candidate that is near name, or else lists them all.
func hint(name string, candidates []string, plural string) string {
	if near := expr.Suggest(name, candidates); near != "" {
		return didYouMean(near)
	}
	const most = 30
	switch candidates = slices.Sorted(slices.Values(candidates)); {
	case len(candidates) == 0:
		return fmt.Sprintf("There are no %s.", plural)
	case len(candidates) > most:
		candidates = append(candidates[:most], "…")
	}
	return fmt.Sprintf("The %s are: %s.", plural, strings.Join(candidates, ", "))
}

func didYouMean(name string) string { return fmt.Sprintf("Did you mean %q?", name) }
