package loader

import (
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/flowd/flowd/hcl/expr"
	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// maxInstances bounds the destinations and owners of a configuration.
const maxInstances = 100_000

// instance is one destination or owner that a block makes.
type instance struct {
	// ref is empty for the stand-in of a block that makes none, which is read
	// only to find its mistakes.
	ref  model.Ref
	each *element
}

// element is what each.key and each.value give.
type element struct {
	key       string
	value     expr.Value
	sensitive bool
	// from is the for_each expression. It is nil for a stand-in.
	from hcl.Expression
}

// instancesOf returns at least one instance.
func (l *loader) instancesOf(d *declaration) []instance {
	if !l.expand(d, d.at) || len(d.instances) == 0 {
		return []instance{{each: &element{}}}
	}
	return d.instances
}

// expand works out the instances of d, and the value of a reference to it.
func (l *loader) expand(d *declaration, from hcl.Range) bool {
	return l.once(d, from, func() bool {
		attribute := d.block.Body.Attributes["for_each"]
		if attribute == nil {
			ref := model.NewRef(d.kind, d.name)
			d.instances, d.value = []instance{{ref: ref}}, expr.Ref(ref)
			return !l.hasMiswrittenForEach(d) && l.claim(ref, d.at)
		}
		elements, ok := l.elements(attribute.Expr)
		if !ok {
			return false
		}
		var keys []string
		var refs []expr.Value
		for _, each := range elements {
			ref := model.NewRef(d.kind, d.name+"."+each.key)
			if !l.checkKey(ref, each) || !l.claim(ref, attribute.Expr.Range()) {
				return false
			}
			d.instances = append(d.instances, instance{ref, each})
			keys, refs = append(keys, each.key), append(refs, expr.Ref(ref))
		}
		d.value = expr.Object(keys, refs)
		return true
	})
}

// hasMiswrittenForEach finds what open will report as a slip for for_each.
func (l *loader) hasMiswrittenForEach(d *declaration) bool {
	var own []api.Field // A plugin's source may have a setting of a like name.
	if component := l.sources.byName[d.block.Labels[0]]; d.kind == model.KindSource && component != nil {
		own = component.Spec.Fields
	}
	for name := range d.block.Body.Attributes {
		if expr.Suggest(name, []string{"for_each"}) != "" && find(name, own) == nil {
			return true
		}
	}
	return len(newBody(d.block, scope{}).blocks("for_each", 0)) > 0
}

func (l *loader) elements(e hcl.Expression) ([]*element, bool) {
	collection, sensitive, ok := l.evaluate(e, scope{}, false)
	if !ok {
		return nil, false
	}
	refuse := func(what string) ([]*element, bool) {
		l.fail(e.Range(), "Invalid for_each", fmt.Sprintf("It must be a map or a list of strings, but %s.", what))
		return nil, false
	}
	isList := collection.Kind() == expr.KindList
	if !isList && collection.Kind() != expr.KindObject {
		return refuse("is " + collection.Kind().String())
	}
	var elements []*element
	for i, value := range collection.Elements() {
		each := &element{key: value.Text(), value: value, sensitive: sensitive, from: e}
		if !isList {
			each.key = collection.Keys()[i]
		} else if value.Kind() != expr.KindString {
			return refuse(fmt.Sprintf("its element %d is %s", i, value.Kind()))
		}
		elements = append(elements, each)
	}
	return elements, true
}

func (l *loader) checkKey(ref model.Ref, each *element) bool {
	switch at := each.from.Range(); {
	case each.sensitive && l.secrets.values[each.key]:
		l.fail(at, "A key of for_each is a secret", "Keys become names, which logs and status show. Use a map, with the secrets as its values.")
	case !isName(each.key):
		l.fail(at, fmt.Sprintf("Invalid key %q in for_each", each.key), "Keys become names. "+nameRule)
	case len(ref.Name()) > model.MaxNameLength:
		l.fail(at, fmt.Sprintf("With a key of for_each, the name is longer than %d characters", model.MaxNameLength), fmt.Sprintf("Shorten %s.", ref.Name()))
	default:
		return true
	}
	return false
}

// claim reserves ref, which names a folder, whatever its letter case.
func (l *loader) claim(ref model.Ref, at hcl.Range) bool {
	folded := strings.ToLower(string(ref))
	switch first, taken := l.claimed[folded]; {
	case taken && first.ref == ref:
		l.fail(at, fmt.Sprintf("for_each gives %s twice", ref), "Remove the repeat, as with distinct().")
	case taken:
		l.fail(at, fmt.Sprintf("%s differs only in letter case from %s", ref, first.ref),
			fmt.Sprintf("That is at %s. Each names a folder, and some file systems would make them one. Rename one.", position(first.at)))
	case len(l.claimed) < maxInstances:
		l.claimed[folded] = claimant{ref, at}
		return true
	case !l.failed():
		l.fail(at, fmt.Sprintf("There are more than %d destinations and owners", maxInstances), "Spread them over several daemons.")
	}
	return false
}

type claimant struct {
	ref model.Ref
	at  hcl.Range
}

func (l *loader) resolveEach(each *element, name string, at hcl.Range) (value expr.Value, sensitive, ok bool) {
	switch {
	case each == nil:
		l.fail(at, "each is not set here", "It is set inside a queue, topic, listener, source or trigger that has for_each.")
	case name != "key" && name != "value":
		l.fail(at, fmt.Sprintf("each has no attribute %q", name), hint(name, []string{"key", "value"}, "attributes"))
	case each.from == nil:
	case name == "key":
		return expr.String(each.key), false, true
	default:
		return each.value, each.sensitive, true
	}
	return value, false, false
}
