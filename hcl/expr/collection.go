package expr

import (
	"slices"
	"strings"

	"github.com/flowd/flowd/runtime/model"
)

// indexFrom is the number of keys from which a map beats a search.
const indexFrom = 16

// searchesBeforeIndex is how many searches cost about as much as an index.
const searchesBeforeIndex = 8

// collection holds a value's kind, and the parts of a list or object. Once it is in a Value it
// does not change, so constants can be shared between goroutines.
type collection struct {
	kind Kind
	// plain marks a string that is known to need no escapes in JSON.
	plain bool
	// scale is the decimal places of a number that has no spelling.
	scale uint8
	// searches counts the lookups in headers, which belong to one evaluation.
	searches uint8
	// size and depth are noted by measure, before a constant is shared.
	size uint32

	keys  []string
	items []Value
	index map[string]int
	// anyCase makes keys match without regard to case, as headers do.
	anyCase bool
	// set makes each element of a list its own key in a for expression.
	set   bool
	depth uint16
	// doc is set, in place of the above, while the parts are still in a document.
	doc *document
	// prepared is the compiled form of a string argument, such as a pattern.
	prepared any
}

func newObject(size int) *collection {
	return &collection{kind: KindObject, keys: make([]string, 0, size), items: make([]Value, 0, size)}
}

func (c *collection) asObject() Value { return Value{parts: c} }

// withItems returns an object that shares c's keys.
func (c *collection) withItems(items []Value) Value {
	return Value{parts: &collection{kind: KindObject, keys: c.keys, index: c.index, items: items}}
}

// find returns the position of key, or -1.
func (c *collection) find(key string) int {
	switch {
	case c.anyCase:
		return c.findAnyCase(key)
	case c.index == nil:
		return slices.Index(c.keys, key)
	}
	if i, ok := c.index[key]; ok {
		return i
	}
	return -1
}

// findAnyCase indexes many headers once they are searched again and again.
func (c *collection) findAnyCase(key string) int {
	if len(c.keys) <= indexFrom || c.searches < searchesBeforeIndex {
		c.searches++
		return slices.IndexFunc(c.keys, func(name string) bool { return strings.EqualFold(name, key) })
	}
	if c.index == nil {
		c.index = make(map[string]int, len(c.keys))
		for i, name := range slices.Backward(c.keys) {
			c.index[model.FoldCase(name)] = i
		}
	}
	if i, ok := c.index[model.FoldCase(key)]; ok {
		return i
	}
	return -1
}

// put sets key, which keeps its place if the object already has it.
func (c *collection) put(key string, value Value) {
	if i := c.find(key); i >= 0 {
		c.items[i] = value
		return
	}
	c.keys, c.items = append(c.keys, key), append(c.items, value)
	if c.index != nil {
		c.index[key] = len(c.keys) - 1
	} else if len(c.keys) > indexFrom {
		c.index = make(map[string]int, cap(c.keys))
		for i, name := range c.keys {
			c.index[name] = i
		}
	}
}

// group adds value to the list that key has.
func (c *collection) group(key string, value Value) {
	if i := c.find(key); i >= 0 {
		list := c.items[i].parts
		list.items = append(list.items, value)
		return
	}
	c.put(key, List([]Value{value}))
}

// open returns the parts of a list or object, reading one level if need be.
func (v Value) open() *collection {
	if doc := v.parts.doc; doc != nil {
		return doc.open(int(v.n))
	}
	return v.parts
}

// at returns a list's element, and whether it has one.
func (v Value) at(i int64) (Value, bool) {
	if i < 0 {
		return Value{}, false
	}
	if doc := v.parts.doc; doc != nil && doc.worthWalking(int(v.n)) {
		return doc.element(int(v.n), i)
	}
	if items := v.open().items; i < int64(len(items)) {
		return items[i], true
	}
	return Value{}, false
}

// detach reads all of a freshly parsed value out of its document. Documents
// keep notes as they are read, so a constant must not depend on one.
func detach(v Value) Value {
	if !v.isCollection() {
		return v
	}
	parts := v.open()
	for i, item := range parts.items {
		parts.items[i] = detach(item)
	}
	return Value{parts: parts}
}

func stringList(texts []string) Value {
	items := make([]Value, len(texts))
	for i, text := range texts {
		items[i] = String(text)
	}
	return List(items)
}
