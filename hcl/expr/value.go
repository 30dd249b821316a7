package expr

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"unsafe"

	"github.com/flowd/flowd/runtime/model"
)

// Kind is the type of a Value.
type Kind uint8

// The kinds of value: those of JSON, and references to blocks.
const (
	KindNull Kind = iota
	KindBool
	KindNumber
	KindString
	KindList
	KindObject
	KindRef
)

// String names the kind as a message would: "a list".
func (k Kind) String() string {
	return [...]string{"null", "a bool", "a number", "a string", "a list", "an object", "a reference"}[k]
}

// Value is an immutable value. The zero Value is null.
//
// It is kept to four words, the most that the Go compiler holds in registers.
type Value struct {
	// text is a string's bytes, a reference, or a number's spelling.
	text string
	// n is 1 for true. A number with no spelling is n / 10^scale. For a list
	// or object that is still in its document, n is the index of its token.
	n int64
	// parts has the value's kind too. Values that have no parts share one.
	parts *collection
}

// The parts of the values that have none. They never change.
var (
	boolParts   = collection{kind: KindBool}
	stringParts = collection{kind: KindString}
	plainParts  = collection{kind: KindString, plain: true}
	refParts    = collection{kind: KindRef}
	numberParts = func() (byScale [smallDigits + 1]collection) {
		for scale := range byScale {
			byScale[scale] = collection{kind: KindNumber, scale: uint8(scale)}
		}
		return byScale
	}()
)

// String returns a string, which may hold any bytes.
func String(s string) Value { return Value{text: s, parts: &stringParts} }

// Bool returns true or false.
func Bool(b bool) Value {
	if b {
		return Value{n: 1, parts: &boolParts}
	}
	return Value{parts: &boolParts}
}

// Int returns a whole number.
func Int(n int64) Value { return Value{n: n, parts: &numberParts[0]} }

// spelled returns the number that text, which is JSON, spells.
func spelled(text string) Value { return Value{text: text, parts: &numberParts[0]} }

// Ref returns a reference to a block.
func Ref(ref model.Ref) Value { return Value{text: string(ref), parts: &refParts} }

// List returns a list. It keeps elements, which must not change afterwards.
func List(elements []Value) Value {
	return Value{parts: &collection{kind: KindList, items: elements}}
}

// Object returns an object with its keys in the order given. A repeated key
// keeps its first place and its last value.
func Object(keys []string, values []Value) Value {
	object := newObject(len(keys))
	for i, key := range keys {
		object.put(key, values[i])
	}
	return object.asObject()
}

// FromJSON reads one JSON value, which may follow a byte order mark.
func FromJSON(data []byte) (Value, error) {
	var doc document
	if err := doc.read(string(data)); err != nil {
		return Value{}, fmt.Errorf("the text %w", err)
	}
	return detach(doc.value(0)), nil
}

// Kind returns the value's type.
func (v Value) Kind() Kind {
	if v.parts == nil {
		return KindNull
	}
	return v.parts.kind
}

// True reports whether v is the bool true.
func (v Value) True() bool { return v.Kind() == KindBool && v.n == 1 }

// Text returns a string's bytes, or the spelling of a number, bool or
// reference. It is empty for other kinds.
func (v Value) Text() string {
	switch {
	case v.Kind() == KindBool:
		return strconv.FormatBool(v.True())
	case v.Kind() == KindNumber && v.text == "":
		return asString(appendNumber(nil, v))
	}
	return v.text
}

// Keys returns an object's keys in order, or nil. Do not change them.
func (v Value) Keys() []string {
	if v.Kind() != KindObject {
		return nil
	}
	return v.open().keys
}

// Elements returns a list's elements, an object's values in the order of its
// keys, or nil. Do not change them.
func (v Value) Elements() []Value {
	if !v.isCollection() {
		return nil
	}
	return v.open().items
}

// Get returns an object's value for key, and whether it has one.
func (v Value) Get(key string) (Value, bool) {
	if v.Kind() != KindObject {
		return Value{}, false
	}
	if doc := v.parts.doc; doc != nil && doc.worthWalking(int(v.n)) {
		return doc.member(int(v.n), key)
	}
	object := v.open()
	if i := object.find(key); i >= 0 {
		return object.items[i], true
	}
	return Value{}, false
}

// JSON returns v as compact JSON. A reference is written as a string.
func (v Value) JSON() ([]byte, error) { return appendJSON(nil, v) }

// Strings returns each string in v, at any depth, leaving out keys.
func (v Value) Strings() []string { return v.appendTexts(nil, KindString) }

func (v Value) appendTexts(texts []string, kind Kind) []string {
	if v.Kind() == kind {
		return append(texts, v.text)
	}
	for _, element := range v.Elements() {
		texts = element.appendTexts(texts, kind)
	}
	return texts
}

func (v Value) isCollection() bool { return v.Kind() == KindList || v.Kind() == KindObject }

// isText reports whether v is a string or, as references count as their
// spelling, a reference.
func (v Value) isText() bool { return v.Kind() == KindString || v.Kind() == KindRef }

func (v Value) toText() (string, error) {
	if v.Kind() == KindNull || v.isCollection() {
		return "", mismatch("a string", v)
	}
	return v.Text(), nil
}

func (v Value) toBool() (bool, error) {
	switch {
	case v.Kind() == KindBool:
		return v.True(), nil
	case v.Kind() == KindString && (v.text == "true" || v.text == "1"):
		return true, nil
	case v.Kind() == KindString && (v.text == "false" || v.text == "0"):
		return false, nil
	}
	return false, mismatch("true or false", v)
}

// equal compares numbers by value, and objects without regard to key order.
// It counts its work, and gives up at the limit: the caller must check for that.
func (f *frame) equal(a, b Value) bool {
	switch f.spent += 1 + min(len(a.text), len(b.text))/32; {
	case f.spent > maxWork:
		return false
	case a.isText() && b.isText():
		return a.text == b.text
	case a.Kind() != b.Kind():
		return false
	case a.Kind() == KindNumber:
		order, err := compareNumbers(a, b)
		if err != nil { // Too large to compute with.
			return a.text == b.text
		}
		return order == 0
	case a.Kind() == KindList:
		return slices.EqualFunc(a.Elements(), b.Elements(), f.equalParts)
	case a.Kind() == KindObject:
		left, right := a.open(), b.open()
		if len(left.keys) != len(right.keys) {
			return false
		}
		for i, key := range left.keys {
			if j := right.find(key); j < 0 || !f.equalParts(left.items[i], right.items[j]) {
				return false
			}
		}
		return true
	}
	return a.n == b.n
}

func (f *frame) equalParts(a, b Value) bool {
	f.spent += stepCost / 2
	return f.equal(a, b)
}

// asString and asBytes share memory, which is safe because neither payloads
// nor results are ever written into.
func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// asBytes never returns nil, which as an api.Arg would mean null.
func asBytes(s string) []byte {
	if s == "" {
		return []byte{}
	}
	return unsafe.Slice(unsafe.StringData(s), len(s))
}

// owned copies text out of a buffer that will be used again.
func owned(buffer []byte) []byte { return slices.Clip(bytes.Clone(buffer)) }
