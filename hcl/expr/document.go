package expr

import "strings"

// document reads values off a tape as they are asked for. It belongs to one
// evaluation.
type document struct {
	tape
	// list and object are the parts of each one that is still in the tape.
	list, object collection
	// opened holds the large collections that have been read, by token.
	opened map[int]*collection
	// walked counts the steps that lookups have taken along the tape.
	walked int
}

func (d *document) read(text string) error {
	checked, err := scan(text, d.tokens)
	if err == nil {
		d.use(checked)
	}
	return err
}

func (d *document) use(checked tape) {
	d.tape = checked
	d.list.kind, d.list.doc = KindList, d
	d.object.kind, d.object.doc = KindObject, d
}

func (d *document) source(i int) string { return d.text[d.tokens[i].start:d.tokens[i].end] }

func (d *document) inside(i int) string { return d.text[d.tokens[i].start+1 : d.tokens[i].end-1] }

func (d *document) next(i int) int { return int(d.tokens[i].next) }

func (d *document) key(i int) string {
	if d.escapedKeys {
		d.walked += len(d.inside(i))
		return unescape(d.inside(i))
	}
	return d.inside(i)
}

func (d *document) value(i int) Value {
	source := d.source(i)
	switch source[0] {
	case '"':
		text := source[1 : len(source)-1]
		d.walked += len(text) / 64
		if strings.IndexByte(text, '\\') >= 0 {
			return String(unescape(text))
		}
		return Value{text: text, parts: &plainParts}
	case '{':
		return Value{n: int64(i), parts: &d.object}
	case '[':
		return Value{n: int64(i), parts: &d.list}
	case 't', 'f':
		return Bool(source[0] == 't')
	case 'n':
		return Value{}
	}
	return spelled(source)
}

// isLarge reports whether a collection is worth reading only once.
func (d *document) isLarge(i int) bool {
	return d.next(i)-i > 2*indexFrom || d.tokens[i].end-d.tokens[i].start > 1024
}

// worthWalking reports whether a lookup should walk the tape, which allocates
// nothing, rather than open the collection. Once walking has cost a few passes
// over the document, large collections are opened, so many lookups stay linear.
func (d *document) worthWalking(i int) bool {
	return d.walked < 256+2*len(d.tokens) || !d.isLarge(i)
}

// member looks at every key, as the last of duplicates wins.
func (d *document) member(object int, key string) (Value, bool) {
	found, steps := 0, 0
	for i, end := object+1, d.next(object); i < end; i = d.next(i + 1) {
		if steps++; d.key(i) == key {
			found = i + 1
		}
	}
	d.walked += steps
	if found == 0 {
		return Value{}, false
	}
	return d.value(found), true
}

func (d *document) element(list int, position int64) (Value, bool) {
	for i, end := list+1, d.next(list); i < end; i = d.next(i) {
		if position == 0 {
			return d.value(i), true
		}
		position--
		d.walked++
	}
	return Value{}, false
}

// open reads one level of the collection at token at.
func (d *document) open(at int) *collection {
	if parts, ok := d.opened[at]; ok {
		return parts
	}
	end, count := d.next(at), 0
	for i := at + 1; i < end; i = d.next(i) {
		count++
	}
	var parts *collection
	if d.source(at)[0] == '{' {
		parts = newObject(count / 2)
		for i := at + 1; i < end; i = d.next(i + 1) {
			parts.put(d.key(i), d.value(i+1))
		}
	} else {
		parts = &collection{kind: KindList, items: make([]Value, 0, count)}
		for i := at + 1; i < end; i = d.next(i) {
			parts.items = append(parts.items, d.value(i))
		}
	}
	if d.isLarge(at) {
		if d.opened == nil {
			d.opened = map[int]*collection{}
		}
		d.opened[at] = parts
	}
	return parts
}
