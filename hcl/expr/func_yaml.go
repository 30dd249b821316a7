package expr

import (
	"errors"
	"fmt"
	"io"
	"math/big"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxYAML bounds YAML text, whose parser takes far more memory than the text.
const maxYAML = 8 << 20

var errLargeYAML = &limitError{fmt.Sprintf("YAML is limited to %d MiB", maxYAML>>20)}

// spendOnYAML counts the library's nodes before it makes them: there is about
// one for each mark that can start or part values.
func (f *frame) spendOnYAML(text string) error {
	const nodeCost = 400
	marks := 0
	for _, mark := range []string{",", ":", "-", "?", "[", "{"} {
		marks += strings.Count(text, mark)
	}
	return f.spend(marks * nodeCost)
}

// cappedText takes no more than YAML may have. Indents make deep YAML far
// longer than its JSON.
type cappedText struct {
	text []byte
	full bool
}

func (c *cappedText) Write(p []byte) (int, error) {
	if c.full = c.full || len(c.text)+len(p) > maxYAML; c.full {
		return 0, errLargeYAML
	}
	c.text = append(c.text, p...)
	return len(p), nil
}

func decodeYAML(f *frame, args []Value) (Value, error) {
	if len(args[0].text) > maxYAML {
		return Value{}, errLargeYAML
	}
	if err := f.spendOnYAML(args[0].text); err != nil {
		return Value{}, err
	}
	decoder := yaml.NewDecoder(strings.NewReader(args[0].text))
	var root yaml.Node
	if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
		return Value{}, nil
	} else if err != nil {
		return Value{}, fmt.Errorf("%.120s", err.Error())
	}
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return Value{}, errors.New("the text goes on after its first document")
	}
	return fromYAML(f, root.Content[0], 0)
}

// fromYAML expands aliases, within the limits on work and depth.
func fromYAML(f *frame, n *yaml.Node, depth int) (Value, error) {
	if depth > maxJSONDepth {
		return Value{}, &limitError{fmt.Sprintf("the text is nested more than %d deep", maxJSONDepth)}
	}
	switch n.Kind {
	case yaml.AliasNode:
		return fromYAML(f, n.Alias, depth+1)
	case yaml.ScalarNode:
		if err := f.spend(len(n.Value)); err != nil { // An alias reads it again.
			return Value{}, err
		}
		return yamlScalar(n)
	}
	if err := f.spend(2 * elementCost * (1 + len(n.Content))); err != nil {
		return Value{}, err
	}
	items := make([]Value, len(n.Content))
	for i, child := range n.Content {
		var err error
		if items[i], err = fromYAML(f, child, depth+1); err != nil {
			return Value{}, err
		}
	}
	if n.Kind == yaml.SequenceNode {
		return List(items), nil
	}
	object := newObject(len(items) / 2)
	for i := 0; i < len(items); i += 2 {
		key, err := items[i].toText()
		if err == nil && n.Content[i].ShortTag() == "!!merge" {
			err = inherit(object, items[i+1])
		} else {
			object.put(key, items[i+1])
		}
		if err != nil {
			return Value{}, fmt.Errorf("at line %d: %w", n.Content[i].Line, err)
		}
	}
	return object.asObject(), nil
}

// inherit applies a << key, which adds the keys that object lacks.
func inherit(object *collection, from Value) error {
	parents := []Value{from}
	if from.Kind() == KindList {
		parents = from.Elements()
	}
	for _, parent := range parents {
		if parent.Kind() != KindObject {
			return mismatch("an object after <<", parent)
		}
		for i, key := range parent.Keys() {
			if object.find(key) < 0 {
				object.put(key, parent.Elements()[i])
			}
		}
	}
	return nil
}

func yamlScalar(n *yaml.Node) (Value, error) {
	switch n.ShortTag() {
	case "!!null":
		return Value{}, nil
	case "!!bool":
		return Bool(strings.EqualFold(n.Value, "true")), nil
	case "!!int", "!!float":
		number, err := String(strings.ReplaceAll(n.Value, "_", "")).toNumber()
		if err != nil && len(n.Value) < maxDigits {
			if whole, ok := new(big.Int).SetString(n.Value, 0); ok { // As 0x1f or 0o17.
				return spelled(whole.String()), nil
			}
		}
		return number, err
	}
	return String(n.Value), nil
}

func encodeYAML(f *frame, args []Value) (Value, error) {
	// Writing JSON first refuses what is too large, or not text.
	encoded, err := args[0].JSON()
	if err != nil {
		return Value{}, err
	}
	if len(encoded) > maxYAML {
		return Value{}, errLargeYAML
	}
	if err := f.spendOnYAML(asString(encoded)); err != nil {
		return Value{}, err
	}
	var out cappedText
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err = errors.Join(encoder.Encode(toYAML(args[0])), encoder.Close())
	if out.full {
		return Value{}, errLargeYAML
	}
	return String(asString(out.text)), err
}

func toYAML(v Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: v.Text()}
	switch v.Kind() {
	case KindNull:
		n.Value = "null"
	case KindString, KindRef:
		n.Style = yaml.DoubleQuotedStyle
	case KindList, KindObject:
		parts := v.open()
		n.Kind = yaml.SequenceNode
		if v.Kind() == KindObject {
			n.Kind = yaml.MappingNode
		}
		for i, item := range parts.items {
			if v.Kind() == KindObject {
				n.Content = append(n.Content, toYAML(String(parts.keys[i])))
			}
			n.Content = append(n.Content, toYAML(item))
		}
	}
	return n
}
