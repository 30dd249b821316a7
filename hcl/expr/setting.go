package expr

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// setting converts values to the JSON form of a field.
type setting struct {
	api.Field
	dir string
	// perMessage lets a string stand for a reference; the runtime checks it.
	perMessage bool
	// fromMessage makes a template's text a per-message part.
	fromMessage bool
}

func (s setting) checkAbsent() error {
	if s.Required {
		return errors.New("a value is required, but this is null")
	}
	return nil
}

func (s setting) append(out []byte, v Value) ([]byte, error) {
	switch s.Type.Kind {
	case api.KindAny:
		return appendJSON(out, v)
	case api.KindList:
		return s.appendCollection(out, v, KindList)
	case api.KindMap:
		return s.appendCollection(out, v, KindObject)
	case api.KindBlock, api.KindChoice:
		return s.appendBlock(out, v)
	case api.KindBool:
		holds, err := v.toBool()
		return strconv.AppendBool(out, holds), err
	case api.KindString:
		text, err := s.text(v)
		if err != nil {
			return nil, err
		}
		if len(out)+len(text) > maxResult {
			return nil, errTooLarge
		}
		return appendQuoted(out, text)
	case api.KindTemplate:
		text, err := v.toText()
		if err != nil {
			return nil, err
		}
		return s.appendTemplate(out, addPart(api.Template{""}, text, !s.fromMessage))
	}
	text, err := s.spelling(v)
	if err != nil {
		return nil, err
	}
	encoded, err := s.parse(text)
	return append(out, encoded...), err
}

// spelling returns a number, duration, size or time as api.Field.Parse reads it.
func (s setting) spelling(v Value) (string, error) {
	if v.Kind() == KindNull || v.isCollection() {
		return "", mismatch("a value of the type "+string(s.Type.Kind), v)
	}
	if s.Type.Kind == api.KindNumber {
		number, err := v.toNumber()
		if err != nil && s.Secret {
			err = errors.New("the value is not a number")
		}
		return number.Text(), err
	}
	if n, err := v.toInt(); err == nil { // 5.0 and 1e3 are whole.
		return strconv.FormatInt(n, 10), nil
	}
	return v.Text(), nil
}

// parse is api.Field.Parse, with long or secret text kept out of its errors.
func (s setting) parse(text string) ([]byte, error) {
	encoded, err := s.Parse(text)
	if err == nil || len(text) <= maxQuoted && !s.Secret {
		return encoded, err
	}
	reason := strings.TrimPrefix(strings.TrimPrefix(err.Error(), strconv.Quote(text)), text)
	return nil, errors.New("the value" + reason)
}

// text converts v for a string field.
func (s setting) text(v Value) (string, error) {
	if len(s.Refs) > 0 {
		return v.text, s.checkRef(v)
	}
	text, err := v.toText()
	if err == nil && len(s.Enum) > 0 {
		_, err = s.parse(text)
	}
	if s.Path && text != "" && !filepath.IsAbs(text) {
		text = filepath.Join(s.dir, text)
	}
	return text, err
}

func (s setting) checkRef(v Value) error {
	ref := model.Ref(v.text)
	allowed := slices.Contains(s.Refs, ref.Kind())
	if v.Kind() == KindRef && allowed || v.Kind() == KindString && s.perMessage {
		return nil
	}
	want := "a reference to a " + strings.Join(s.Refs, " or ")
	switch {
	case v.Kind() == KindString && len(v.text) <= maxQuoted:
		if !allowed {
			ref = model.NewRef(s.Refs[0], v.text)
		}
		spelling := string(ref)
		if name, key, ok := strings.Cut(ref.Name(), "."); ok {
			spelling = fmt.Sprintf("%s.%s[%q]", ref.Kind(), name, key)
		}
		return fmt.Errorf("%w; write %s, without quotes", mismatch(want, v), spelling)
	case v.Kind() == KindObject && len(v.Keys()) > 0 && v.Elements()[0].Kind() == KindRef:
		return fmt.Errorf("%w; choose one of them, as with [%s]", mismatch(want, v), quote(v.Keys()[0]))
	}
	return mismatch(want, v)
}

func (s setting) appendTemplate(out []byte, parts api.Template) ([]byte, error) {
	if s.Path && s.dir != "" && !filepath.IsAbs(parts[0]) && (len(parts) > 1 || parts[0] != "") {
		// The first part may end in the middle of a name, which must not be cleaned.
		const separator = string(filepath.Separator)
		folder, rest := filepath.Split(parts[0])
		parts[0] = strings.TrimSuffix(filepath.Join(s.dir, folder), separator) + separator + rest
	}
	separator := byte('[')
	var err error
	for _, part := range parts {
		if out, err = appendJSON(append(out, separator), String(part)); err != nil {
			return nil, err
		}
		separator = ','
	}
	return append(out, ']'), nil
}

// appendCollection applies the field's bounds, enum and the like to each element.
func (s setting) appendCollection(out []byte, v Value, want Kind) ([]byte, error) {
	if v.Kind() != want {
		return nil, mismatch(want.String(), v)
	}
	element := s
	element.Type = api.Type{Kind: api.KindAny}
	if s.Type.Elem != nil {
		element.Type = *s.Type.Elem
	}
	return appendParts(out, v, func(out []byte, i int, item Value) ([]byte, error) {
		if item.Kind() == KindNull && element.Type.Nullable {
			return appendJSON(out, item)
		}
		out, err := element.append(out, item)
		switch {
		case err == nil:
			return out, nil
		case want == KindObject:
			return nil, fmt.Errorf("at the key %s: %w", quote(v.Keys()[i]), err)
		}
		return nil, atElement(i, err)
	})
}

// appendBlock converts an object that stands for a block, as in a map of them.
func (s setting) appendBlock(out []byte, v Value) ([]byte, error) {
	if v.Kind() != KindObject {
		return nil, mismatch("an object", v)
	}
	names := make([]string, len(s.Type.Fields))
	for i, field := range s.Type.Fields {
		names[i] = field.Name
	}
	for _, key := range v.Keys() {
		if !slices.Contains(names, key) {
			return nil, fmt.Errorf("the key %s is not one of %s", quote(key), strings.Join(names, ", "))
		}
	}
	if s.Type.Kind == api.KindChoice && len(v.Keys()) != 1 {
		return nil, fmt.Errorf("expected exactly one of the keys %s", strings.Join(names, ", "))
	}
	out = append(out, '{')
	start := len(out)
	for _, field := range s.Type.Fields {
		s.Field = field
		encoded, err := s.member(v)
		if err != nil {
			return nil, fmt.Errorf("at the key %q: %w", field.Name, err)
		}
		if encoded == nil {
			continue
		}
		if len(out) > start {
			out = append(out, ',')
		}
		if out, err = appendQuoted(out, field.Name); err != nil {
			return nil, err
		}
		out = append(append(out, ':'), encoded...)
	}
	return append(out, '}'), nil
}

// member returns the setting's value in block, else its default, else nil.
func (s setting) member(block Value) ([]byte, error) {
	if v, given := block.Get(s.Name); v.Kind() != KindNull || given && s.Type.Kind == api.KindAny {
		return s.append(nil, v)
	}
	if err := s.checkAbsent(); err != nil {
		return nil, err
	}
	return s.DefaultJSON()
}
