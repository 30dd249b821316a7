package api

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// Binder joins a handler's fixed settings and one message's Args into the
// config struct C. It is safe for concurrent use.
type Binder[C any] struct {
	fixed   *C
	members []reflect.StructField
}

// NewBinder prepares to bind the settings that config names.
func NewBinder[C any](config Config) (*Binder[C], error) {
	fixed, err := Decode[C](config)
	if err != nil {
		return nil, err
	}
	binder := &Binder[C]{fixed: fixed}
	all := reflect.VisibleFields(reflect.TypeFor[C]())
	for _, name := range config.PerMessage {
		i := slices.IndexFunc(all, func(member reflect.StructField) bool { return settingName(member) == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no setting %q", name)
		}
		binder.members = append(binder.members, all[i])
	}
	return binder, nil
}

// Fixed returns the settings that are the same for every message.
func (b *Binder[C]) Fixed() *C { return b.fixed }

// Bind returns the settings for the message that has args. It may build them
// in scratch, if that is not nil. An error is Rejected.
func (b *Binder[C]) Bind(args []Arg, scratch *C) (*C, error) {
	if len(args) != len(b.members) {
		return nil, Reject(fmt.Errorf("got %d per-message settings, not %d", len(args), len(b.members)))
	}
	if len(args) == 0 {
		return b.fixed, nil
	}
	if scratch == nil {
		scratch = new(C)
	}
	*scratch = *b.fixed
	settings := reflect.ValueOf(scratch).Elem()
	for i, arg := range args {
		if arg == nil {
			continue
		}
		if err := assign(settings.FieldByIndex(b.members[i].Index), arg); err != nil {
			return nil, Reject(&SettingError{Name: settingName(b.members[i]), Err: err})
		}
	}
	return scratch, nil
}

func assign(member reflect.Value, arg Arg) error {
	switch {
	case member.Kind() == reflect.Pointer:
		member.Set(reflect.New(member.Type().Elem()))
		return assign(member.Elem(), arg)
	case member.Kind() == reflect.String:
		member.SetString(string(arg))
	case member.Kind() == reflect.Bool:
		member.SetBool(string(arg) == "true")
	case member.Type() == reflect.TypeFor[json.RawMessage]():
		member.SetBytes(arg)
	default:
		member.SetZero() // Or the fixed value's map or slice would be written into.
		return json.Unmarshal(arg, member.Addr().Interface())
	}
	return nil
}
