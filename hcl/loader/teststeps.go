package loader

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// The virtual clock starts in the first of these years, and cannot pass the second.
const firstYear, lastYear = 2000, 2200

// testReader reads a group's tests, once the flows are known to be sound.
type testReader struct {
	*loader
	owners map[model.Ref]*model.Owner
}

func (l *loader) readTests() {
	r := testReader{loader: l, owners: map[model.Ref]*model.Owner{}}
	for _, owner := range l.definition.Owners {
		r.owners[owner.Ref] = owner
	}
	for _, block := range l.tests.locals {
		l.declareLocals(block)
	}
	l.each(blockLocals, func(d *declaration) { l.local(d, d.at) })
	shared, fields := r.readSteps(l.tests.mocks), TestSpec().Fields
	for _, block := range l.tests.tests {
		// Steps may repeat, so open sees only the other blocks.
		bare, steps := *block, []*hclsyntax.Block(nil)
		bare.Body = &hclsyntax.Body{Attributes: block.Body.Attributes}
		for _, inner := range block.Body.Blocks {
			if find(inner.Type, stepFields()) != nil {
				steps = append(steps, inner)
			} else {
				bare.Body.Blocks = append(bare.Body.Blocks, inner)
			}
		}
		b := l.open(&bare, scope{}, fields)
		test := &model.Test{Name: block.Labels[0], Pos: position(block.TypeRange), Steps: slices.Concat(shared, r.readSteps(steps))}
		l.decodeInto(test, b, fixed(api.FieldsOf[model.Test]()), false)
		r.checkYear(b, "start_at", test.StartAt.UTC().Year())
		if len(b.bad) == 0 && !slices.ContainsFunc(steps, func(step *hclsyntax.Block) bool { return step.Type == stepExpect }) {
			l.fail(block.DefRange(), "The test expects nothing", `Add a step such as expect "sent" { to = queue.NAME }.`)
		}
		l.definition.Tests = append(l.definition.Tests, test)
	}
}

func (r testReader) checkYear(b *body, name string, year int) {
	if b.has(name) && (year < firstYear || year >= lastYear) {
		r.reject(b, name, b.at(name), "Invalid "+name, fmt.Sprintf("The virtual clock runs from the year %d until %d.", firstYear, lastYear))
	}
}

func (r testReader) readSteps(blocks []*hclsyntax.Block) (steps []model.Step) {
	for _, block := range blocks {
		labels := map[string][]string{blockMock: {"HANDLER"}, stepExpect: {"KIND"}}[block.Type]
		if r.hasLabels(block, labels...) {
			steps = append(steps, model.Step{Pos: position(block.TypeRange), Action: r.readStep(block, find(block.Type, stepFields()).Type.Fields)})
		}
	}
	return steps
}

func (r testReader) readStep(block *hclsyntax.Block, fields []api.Field) any {
	if block.Type == stepExpect {
		kind := find(block.Labels[0], fields)
		if kind == nil {
			r.fail(block.LabelRanges[0], fmt.Sprintf("Unknown kind of expect %q", block.Labels[0]), hint(block.Labels[0], namesOf(fields), "kinds"))
			return nil
		}
		fields = kind.Type.Fields
	}
	b := r.open(block, scope{anyResult: block.Type == blockMock}, fields)
	switch block.Type {
	case blockMock:
		return r.readMock(b)
	case stepSend:
		return r.readInput(b, fields)
	case stepExpect:
		return r.readExpectation(b, fields)
	case stepAdvance:
		advance := new(model.Advance)
		r.decodeInto(advance, b, fields, false)
		if r.checkYear(b, "to", advance.To.UTC().Year()); len(b.given)+len(b.bad) == 0 {
			r.fail(block.DefRange(), "advance needs by or to", `Write advance { by = "5m" }.`)
		}
		return advance
	}
	operation := &model.Operation{Verb: block.Type}
	r.decodeInto(operation, b, fields, false)
	if b.has("trigger") && r.owners[operation.Trigger].Type == "deadline" {
		r.fail(b.at("trigger"), "A deadline fires with a message", "Arm it and advance the clock, or give it the message with send.")
	}
	if b.has("source") && r.owners[operation.Source].Type != "tcp" {
		r.fail(b.at("source"), fmt.Sprintf("%s has no connections", operation.Source), "Only a tcp source has.")
	}
	return operation
}

func namesOf(fields []api.Field) (names []string) {
	for _, field := range fields {
		names = append(names, field.Name)
	}
	return names
}

func (r testReader) readMock(b *body) *model.Mock {
	own := api.FieldsOf[model.Mock]()
	mock := &model.Mock{Handler: b.block.Labels[0]}
	mock.Condition = r.decodeInto(mock, b, own, true).expression(b, own, "when")
	s := r.decode(b, api.FieldsOf[model.Answer](), true)
	mock.Answer, mock.Args = api.Config{Fixed: marshal(s.fixed), PerMessage: s.perMessage}, s.args
	if b.bad["in"] {
		return mock
	}
	handlers := r.mockableHandlers(mock.Handler, mock.In, b.block.LabelRanges[0])
	var status int
	if json.Unmarshal(s.fixed["status"], &status) == nil && status < 200 && slices.ContainsFunc(handlers, isHTTP) {
		r.fail(b.at("status"), "Invalid status", "A response has a status from 200 to 599. For a server that is away, set unavailable.")
	}
	return mock
}

func isHTTP(handler *model.Handler) bool { return handler.Type == "http" }

// handlersNamed returns the handlers that a name means, in one owner or in all.
func (r testReader) handlersNamed(name string, in model.Ref, at hcl.Range) (found []*model.Handler) {
	names := map[string]bool{}
	for _, owner := range r.definition.Owners {
		if in == "" || in == owner.Ref {
			model.Walk(owner.Handlers(), func(handler *model.Handler) {
				if names[handler.Name] = true; handler.Named(name) {
					found = append(found, handler)
				}
			})
		}
	}
	if len(found) == 0 {
		r.fail(at, fmt.Sprintf("No handler is named %q in %s", name, cmp.Or(in, "the flows")), hint(name, slices.Sorted(maps.Keys(names)), "handlers"))
	}
	return found
}

func (r testReader) mockableHandlers(name string, in model.Ref, at hcl.Range) []*model.Handler {
	found := r.handlersNamed(name, in, at)
	if i := slices.IndexFunc(found, func(handler *model.Handler) bool { return !r.tests.Mockable(handler.Type) }); i >= 0 {
		r.fail(at, fmt.Sprintf("A %s handler cannot be mocked or watched", found[i].Type),
			fmt.Sprintf(`The one at %s is a part of the engine, and always runs. Check what follows from it, as with expect "sent".`, found[i].Pos))
		return nil
	}
	return found
}

// decodeStep is decodeInto, but reads the settings in binary as any bytes,
// which JSON could not carry.
func (r testReader) decodeStep(target any, b *body, fields []api.Field, binary map[string]**string) *settings {
	s := r.decodeInto(target, b, slices.DeleteFunc(slices.Clone(fields), func(field api.Field) bool { return binary[field.Name] != nil }), true)
	for _, field := range fields {
		attribute := b.block.Body.Attributes[field.Name]
		if attribute == nil || binary[field.Name] == nil {
			continue
		}
		value, _, ok := r.evaluate(attribute.Expr, b.scope, false)
		if b.bad[field.Name] = !ok; ok && value.Kind() != expr.KindString {
			r.reject(b, field.Name, attribute.Expr.Range(), "Invalid "+field.Name, fmt.Sprintf("Expected a string, but this is %s. For JSON, set body.", value.Kind()))
		}
		*binary[field.Name], b.given[field.Name] = new(value.Text()), place{attribute.NameRange, attribute.Expr.Range()}
	}
	for _, field := range fields {
		r.checkExcludes(b, field)
	}
	return s
}

// inputSettings are what a send takes beside to, body and text, by the kind of
// its destination or the type of its source. "" is for the other types.
var inputSettings = map[string][]string{
	model.KindQueue: {"headers", "id", "priority", "delay", "ttl", "correlation_id", "reply_to", "wants_reply"},
	"http":          {"headers", "method", "path", "authenticate"},
	"tcp":           {"raw", "connection"},
	"udp":           {"raw"},
	"file":          {"file"},
	"stdin":         {},
	"":              {"headers", "id"},
}

func (r testReader) readInput(b *body, fields []api.Field) *model.Input {
	input := new(model.Input)
	r.decodeStep(input, b, fields, map[string]**string{"text": &input.Text, "raw": &input.Raw})
	if !b.has("to") {
		return input
	}
	kind, owner := model.KindQueue, r.owners[input.To]
	if owner != nil {
		if kind = owner.Type; inputSettings[kind] == nil {
			kind = ""
		}
		if input.To.Kind() == model.KindTrigger && owner.Type != "deadline" {
			r.fail(b.at("to"), fmt.Sprintf("A %s trigger takes no message", owner.Type), "Run it with fire { trigger = … }, or advance the clock.")
		}
	}
	takes := append([]string{"to", "body", "text"}, inputSettings[kind]...)
	for name, given := range b.given {
		if !slices.Contains(takes, name) {
			r.reject(b, name, given.name, fmt.Sprintf("A send to %s takes no %s", input.To, name), "It takes "+strings.Join(takes[1:], ", ")+".")
		}
	}
	if kind == "http" && !b.bad["path"] {
		r.completeRequest(b, input, owner)
	}
	return input
}

// completeRequest gives a request the source's method and path, if it has none.
func (r testReader) completeRequest(b *body, input *model.Input, source *model.Owner) {
	var route struct {
		Path    string
		Methods []string
	}
	_ = json.Unmarshal(source.Config.Fixed, &route) // The source's check has read the same.
	if input.Path == "" && strings.Contains(route.Path, "{") {
		r.fail(b.block.DefRange(), "send needs path", fmt.Sprintf("The path of %s is %s. Give one with its parts filled in.", source.Ref, route.Path))
		return
	}
	input.Method, input.Path = strings.ToUpper(cmp.Or(input.Method, route.Methods[0])), cmp.Or(input.Path, route.Path)
	if _, err := url.ParseRequestURI(input.Path); err != nil || input.Path[0] != '/' {
		r.fail(b.at("path"), "Invalid path", `Write it as in "/orders?dry=1", with % as %25.`)
	}
}

func (r testReader) readExpectation(b *body, fields []api.Field) *model.Expectation {
	want := &model.Expectation{Kind: b.block.Labels[0]}
	s := r.decodeStep(want, b, fields, map[string]**string{"text": &want.Text})
	if b.has("check") {
		want.Condition = s.expression(b, fields, "check")
		want.CheckText = strings.Join(strings.Fields(string(b.at("check").SliceBytes(r.tests.file.source))), " ")
	}
	switch {
	case !b.has("handler") || b.bad["in"]:
	case want.Kind == model.ExpectDeadLetter:
		r.handlersNamed(want.Handler, want.In, b.at("handler"))
	default:
		r.checkCall(b, want, r.mockableHandlers(want.Handler, want.In, b.at("handler")))
	}
	if from := r.owners[want.From]; from != nil && want.Kind != model.ExpectSent {
		types := map[string][]string{model.ExpectReply: {"http", "tcp", "udp"}, model.ExpectClosed: {"tcp"}}[want.Kind]
		if !slices.Contains(types, from.Type) {
			r.fail(b.at("from"), "Invalid from", fmt.Sprintf("It must be a source of the type %s. Or leave it out.", strings.Join(types, " or ")))
		}
	}
	return want
}

// checkCall finds settings of an expect that no call of the handlers can have.
func (r testReader) checkCall(b *body, want *model.Expectation, handlers []*model.Handler) {
	if len(handlers) == 0 {
		return
	}
	for _, name := range []string{"method", "url"} {
		if b.has(name) && !slices.ContainsFunc(handlers, isHTTP) {
			r.fail(b.given[name].name, name+" is for an http handler", "For another handler, write settings = { NAME = VALUE }.")
		}
	}
	var names []string
	for _, handler := range handlers {
		names = append(names, namesOf(r.handlers.byName[handler.Type].Spec.Fields)...)
	}
	slices.Sort(names)
	for name := range want.Settings {
		if !slices.Contains(names, name) {
			r.fail(b.at("settings"), fmt.Sprintf("The handler has no setting %q", name), hint(name, slices.Compact(slices.Clone(names)), "settings"))
		}
	}
}
