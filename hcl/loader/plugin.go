package loader

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// types are the handler, source or trigger types that flows can name.
type types struct {
	kind string
	// byName holds nil for a type that cannot be used, which has been reported.
	byName map[string]*api.Component
}

func newTypes(kind string, components []api.Component) types {
	t := types{kind: kind, byName: make(map[string]*api.Component, len(components))}
	for i, component := range components {
		t.byName[component.Spec.Name] = &components[i]
	}
	return t
}

func (l *loader) readPlugin(d *declaration) {
	b := l.open(d.block, scope{}, l.schema.plugin, l.schema.config)
	plugin := &model.Plugin{Name: d.name, Pos: position(d.at), Dir: l.files[d.at.Filename].dir}
	l.decodeInto(plugin, b, l.schema.plugin, false)
	if !b.has("command") {
		plugin.Command = []string{"flowd-plugin-" + d.name}
	} else if len(plugin.Command) == 0 || plugin.Command[0] == "" {
		l.reject(b, "command", b.at("command"), "Invalid command", "It must start with the program's name.")
	}
	if sum, err := hex.DecodeString(plugin.SHA256); b.has("sha256") && (err != nil || len(sum) != sha256.Size) {
		l.reject(b, "sha256", b.at("sha256"), "Invalid sha256", "It must be 64 hex digits, as sha256sum prints them.")
	}
	if len(b.bad) > 0 || !isName(d.name) {
		return
	}
	if l.catalogue.Plugin == nil {
		l.fail(d.block.DefRange(), "Plugins cannot be used here", "")
		return
	}
	offer, err := l.catalogue.Plugin(plugin)
	if err != nil {
		l.fail(b.at("command"), fmt.Sprintf("The plugin %q could not be started", d.name), expr.Sentence(err))
		return
	}
	d.ok = true
	for i := range offer.Handlers {
		l.addType(l.handlers, d, &offer.Handlers[i].Component, l.schema.handler)
	}
	for i := range offer.Sources {
		l.addType(l.sources, d, &offer.Sources[i].Component, l.schema.ownerFields())
	}

	// A block that is left out is read as an empty one, at the plugin's header.
	config := &hclsyntax.Block{Type: "config", TypeRange: d.block.DefRange(), Body: &hclsyntax.Body{}}
	if given := b.blocks("config", 0); len(given) > 0 {
		config = given[0]
	}
	plugin.Config, _ = l.configure(l.open(config, scope{}, offer.Config.Spec.Fields), &offer.Config, false)
	l.definition.Plugins = append(l.definition.Plugins, plugin)
}

// addType adds what a plugin offers, unless one of its settings is reserved.
func (l *loader) addType(to types, plugin *declaration, component *api.Component, reserved []api.Field) {
	name := plugin.name + "." + component.Spec.Name
	to.byName[name] = component
	for _, field := range component.Spec.Fields {
		if find(field.Name, reserved) != nil {
			to.byName[name] = nil
			l.fail(plugin.block.DefRange(), fmt.Sprintf("The plugin's %s %q has a setting named %q", to.kind, component.Spec.Name, field.Name),
				fmt.Sprintf("Every %s takes that setting already. The plugin must rename its own.", to.kind))
		}
	}
}

// typeOf returns the component that a block's first label names, or nil.
func (l *loader) typeOf(block *hclsyntax.Block, among types) *api.Component {
	name := block.Labels[0]
	if component, known := among.byName[name]; known {
		return component
	}
	names := slices.Sorted(maps.Keys(among.byName))
	detail := hint(name, names, among.kind+" types")
	if alias, _, dotted := strings.Cut(name, "."); among.kind != model.KindTrigger {
		switch plugin := l.declared[blockPlugin][alias]; {
		case plugin != nil && !plugin.ok, plugin == nil && dotted && l.partial:
			return nil
		case plugin != nil && expr.Suggest(name, names) == "":
			names = slices.DeleteFunc(names, func(other string) bool { return !strings.HasPrefix(other, alias+".") })
			detail = hint(name, names, among.kind+" types of this plugin")
		case plugin == nil && dotted && expr.Suggest(name, names) == "":
			detail = fmt.Sprintf("No plugin is named %q. Declare it with plugin %q {}.", alias, alias)
		}
	}
	l.fail(block.LabelRanges[0], fmt.Sprintf("Unknown %s type %q", among.kind, name), detail)
	return nil
}
