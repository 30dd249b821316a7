package expr

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

func layoutFunctions() []function {
	return []function{
		define("unpack(layout layout, data string) object", "Reads bytes by a layout such as `{ id = \"u32\", name = \"string(8)\" }`.", unpack),
		define("pack(layout layout, values object) string", "Writes an object's fields as bytes, by a layout.", pack),
		define("bytelength(data string) number", "Counts bytes, where `length` counts characters.",
			func(_ *frame, args []Value) (Value, error) { return Int(int64(len(args[0].text))), nil }).with(selects),
		define("byteslice(data string, start int, end int) string", "Takes the bytes from `start` up to, but not including, `end`.",
			func(_ *frame, args []Value) (Value, error) {
				if err := checkBounds(args[1].n, args[2].n, len(args[0].text)); err != nil {
					return Value{}, err
				}
				return String(args[0].text[args[1].n:args[2].n]), nil
			}).with(selects),
	}
}

// unpacker holds the bytes that are still to be read.
type unpacker struct {
	*frame
	rest string
}

func unpack(f *frame, args []Value) (Value, error) {
	fields, u := prepared[layout](args[0]), unpacker{f, args[1].text}
	object := newObject(len(fields))
	for i := range fields {
		s := &fields[i]
		v, err := u.field(s)
		if err != nil {
			return Value{}, s.blame(err)
		}
		if s.kind != "pad" {
			object.put(s.name, v)
		}
	}
	if u.rest != "" {
		return Value{}, fmt.Errorf(`the layout ends at byte %d of %d; to skip the rest, end it with a field of the type "pad"`, len(args[1].text)-len(u.rest), len(args[1].text))
	}
	return object.asObject(), nil
}

func (u *unpacker) field(s *slot) (Value, error) {
	if s.count == nil {
		return u.value(s)
	}
	count, err := u.measure(*s.count)
	var items []Value
	for ; err == nil && count > 0 && (u.rest != "" || !s.count.rest); count-- {
		var item Value
		if item, err = u.value(s); err == nil {
			items, err = append(items, item), u.spend(elementCost)
		}
	}
	return List(items), err
}

func (u *unpacker) measure(e extent) (uint64, error) {
	switch {
	case e.rest:
		return uint64(len(u.rest)), nil
	case e.prefix == nil:
		return uint64(e.fixed), nil
	}
	data, err := u.take(e.prefix.size)
	return e.prefix.readBits(data), err
}

func (u *unpacker) take(e extent) (string, error) {
	size, err := u.measure(e)
	if err != nil {
		return "", err
	}
	if size > uint64(len(u.rest)) {
		return "", fmt.Errorf("the data is too short: it has %d of the %d bytes needed", len(u.rest), size)
	}
	data := u.rest[:size]
	u.rest = u.rest[size:]
	return data, nil
}

// shift returns where byte i of a number stands in its bits.
func (s *slot) shift(i int) int {
	if s.littleEndian {
		return 8 * i
	}
	return 8 * (s.size.fixed - 1 - i)
}

func (s *slot) readBits(data string) uint64 {
	var bits uint64
	for i := range len(data) {
		bits |= uint64(data[i]) << s.shift(i)
	}
	return bits
}

func (u *unpacker) value(s *slot) (Value, error) {
	data, err := u.take(s.size)
	if err != nil {
		return Value{}, err
	}
	switch s.kind {
	case "u":
		return spelled(strconv.FormatUint(s.readBits(data), 10)), nil
	case "i":
		unused := 64 - 8*len(data)
		return Int(int64(s.readBits(data)<<unused) >> unused), nil
	case "f":
		var float any = math.Float64frombits(s.readBits(data))
		if len(data) == 4 {
			float = math.Float32frombits(uint32(s.readBits(data)))
		}
		text, err := json.Marshal(float)
		if err != nil {
			return Value{}, fmt.Errorf("%v is not a number that JSON can hold", float)
		}
		return spelled(asString(text)), nil
	case "bool":
		return Bool(data[0] != 0), nil
	case "hex":
		return String(hex.EncodeToString(asBytes(data))), nil
	case "string":
		if s.size.fixed > 0 {
			data = strings.TrimRight(data, "\x00")
		}
	}
	return String(data), nil
}

func pack(_ *frame, args []Value) (Value, error) {
	var out []byte
	for _, s := range prepared[layout](args[0]) {
		v, given := args[1].Get(s.name)
		if s.kind == "pad" {
			v = String("")
		} else if !given {
			return Value{}, fmt.Errorf("the values lack the field %s", quote(s.name))
		}
		var err error
		if out, err = s.appendField(out, v); err != nil {
			return Value{}, s.blame(err)
		}
	}
	return String(asString(out)), nil
}

func (s *slot) appendField(out []byte, v Value) ([]byte, error) {
	if s.count == nil {
		return s.appendValue(out, v)
	}
	if v.Kind() != KindList {
		return nil, mismatch("a list", v)
	}
	items := v.Elements()
	out, err := s.count.appendPrefix(out, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		if out, err = s.appendValue(out, items[i]); err != nil {
			err = atElement(i, err)
		}
	}
	return out, err
}

// appendPrefix checks a length against e, and writes it if e has a prefix.
func (e extent) appendPrefix(out []byte, length int) ([]byte, error) {
	switch {
	case e.prefix != nil:
		out, err := e.prefix.appendValue(out, Int(int64(length)))
		if err != nil {
			return nil, fmt.Errorf("the length, %d, is too large for its prefix", length)
		}
		return out, nil
	case !e.rest && length != e.fixed:
		return nil, fmt.Errorf("the length is %d, but the layout has room for exactly %d", length, e.fixed)
	}
	return out, nil
}

func (s *slot) appendValue(out []byte, v Value) ([]byte, error) {
	if len(out)+s.size.fixed > maxResult {
		return nil, errTooLarge
	}
	switch s.kind {
	case "u", "i", "f", "bool":
		bits, err := s.bitsOf(v)
		for i := range s.size.fixed {
			out = append(out, byte(bits>>s.shift(i)))
		}
		return out, err
	}
	data, err := v.toText()
	if err != nil {
		return nil, err
	}
	switch s.kind {
	case "hex":
		decoded, err := hex.DecodeString(data)
		if err != nil {
			return nil, mismatch("pairs of hexadecimal digits", v)
		}
		data = asString(decoded)
	case "string", "pad":
		data += strings.Repeat("\x00", max(0, s.size.fixed-len(data)))
	}
	out, err = s.size.appendPrefix(out, len(data))
	return append(out, data...), err
}

// bitsOf returns the bits of a number or bool, if it fits the slot.
func (s *slot) bitsOf(v Value) (uint64, error) {
	if s.kind == "bool" {
		holds, err := v.toBool()
		return uint64(Bool(holds).n), err
	}
	number, err := v.toNumber()
	if err != nil {
		return 0, err
	}
	var bits uint64
	width := 8 * s.size.fixed
	if s.kind == "f" {
		var float float64
		float, err = strconv.ParseFloat(number.Text(), width)
		if bits = math.Float64bits(float); width == 32 {
			bits = uint64(math.Float32bits(float32(float)))
		}
	} else {
		bits, err = integerBits(number, width, s.kind == "i")
	}
	if err != nil {
		return 0, errors.New(describe(number) + " does not fit the type " + s.kind + strconv.Itoa(width))
	}
	return bits, nil
}

func integerBits(number Value, width int, signed bool) (uint64, error) {
	reduced, err := add(number, Int(0)) // 5.0 and 1e3 are whole.
	if err != nil {
		return 0, err
	}
	if !signed {
		return strconv.ParseUint(reduced.Text(), 10, width)
	}
	n, err := strconv.ParseInt(reduced.Text(), 10, width)
	return uint64(n), err
}
