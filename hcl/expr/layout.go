package expr

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// layout is the parsed form of an object such as
//
//	{ id = "u32", celsius = "i16le", name = "string(8)", samples = "f32[u8]" }
type layout []slot

// slot is one field of a layout.
type slot struct {
	name string
	// kind is u, i, f, bool, bytes, string, hex or pad.
	kind string
	// size is the bytes of one value; count is set for a list of values.
	size         extent
	count        *extent
	littleEndian bool
}

// extent is a number of bytes or elements: fixed, given by an unsigned number
// just before them, or as many as there are to the end.
type extent struct {
	fixed  int
	prefix *slot
	rest   bool
}

var (
	slotSyntax   = regexp.MustCompile(`^(\w+)(\(\w+\))?(\[\w*\])?$`)
	numberSyntax = regexp.MustCompile(`^(?:([ui])(8|16|24|32|40|48|56|64)|(f)(32|64))(le|be)?$`)
)

func prepareLayout(v Value) (Value, error) {
	if v.Kind() != KindObject {
		return v, mismatch(`an object such as { id = "u32", name = "string(8)" }`, v)
	}
	fields := v.open()
	parsed := make(layout, len(fields.keys))
	for i, name := range fields.keys {
		s, err := parseSlot(fields.items[i])
		if err == nil && i < len(parsed)-1 && (s.size.rest || s.count != nil && s.count.rest) {
			err = errors.New("only the last field can run to the end")
		}
		if s.name = name; err != nil {
			return v, s.blame(err)
		}
		parsed[i] = s
	}
	return Value{parts: &collection{kind: KindString, prepared: parsed}}, nil
}

func (s *slot) blame(err error) error { return fmt.Errorf("at the field %s: %w", quote(s.name), err) }

func parseNumberSlot(text string) (slot, bool) {
	match := numberSyntax.FindStringSubmatch(text)
	if match == nil {
		return slot{}, false
	}
	width, _ := strconv.Atoi(match[2] + match[4]) // The pattern allows only numbers.
	return slot{kind: match[1] + match[3], size: extent{fixed: width / 8}, littleEndian: match[5] == "le"}, true
}

func parseSlot(v Value) (slot, error) {
	bad := mismatch(`a type such as "u16", "i32le", "f64", "bool", "string(8)", "bytes(u16)", "hex", "pad(2)" or "u8[4]"`, v)
	match := slotSyntax.FindStringSubmatch(v.text)
	if match == nil {
		return slot{}, bad
	}
	kind, size, count := match[1], match[2], match[3]
	s, ok := parseNumberSlot(kind)
	switch kind {
	case "bytes", "string", "hex", "pad":
		s.kind = kind
		s.size, ok = parseExtent(size)
		ok = ok && (kind != "pad" || s.size.prefix == nil && count == "")
	case "bool":
		s, ok = slot{kind: kind, size: extent{fixed: 1}}, size == ""
	default:
		ok = ok && size == ""
	}
	if ok && count != "" {
		s.count = new(extent)
		*s.count, ok = parseExtent(count)
		ok = ok && !s.size.rest
	}
	if !ok {
		return slot{}, bad
	}
	return s, nil
}

func parseExtent(text string) (extent, bool) {
	if text = strings.Trim(text, "()[]"); text == "" {
		return extent{rest: true}, true
	}
	if prefix, ok := parseNumberSlot(text); ok {
		return extent{prefix: &prefix}, prefix.kind == "u"
	}
	fixed, err := strconv.Atoi(text)
	return extent{fixed: fixed}, err == nil && fixed > 0 && fixed <= maxResult
}
