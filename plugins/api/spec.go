package api

import (
	"encoding/json"
	"fmt"
)

// Spec describes a component. Load errors, defaults and reference pages all
// come from it.
type Spec struct {
	Name string `json:"name"`
	// Doc is Markdown. Its first sentence is the component's summary.
	Doc string `json:"doc,omitempty"`
	// Fields come from the component's config struct: see FieldsOf.
	Fields []Field `json:"fields,omitempty"`

	// Pure says that a handler only computes: it has no effect outside the
	// message, and does not wait.
	Pure bool `json:"pure,omitempty"`
	// Batch says that a handler gains from getting many messages in one call.
	// A chain with a handler that is neither pure nor Batch runs on one
	// message at a time, so that a slow call holds no other message.
	Batch bool `json:"batch,omitempty"`
	// Outbound says that a handler also sees replies, on their way back.
	Outbound bool `json:"outbound,omitempty"`
}

// Kind is the type of a setting. Each constant gives the Go type that has it.
type Kind string

// The kinds of setting, with their JSON forms.
const (
	KindString   Kind = "string"   // string
	KindBool     Kind = "bool"     // bool
	KindInt      Kind = "int"      // any integer type
	KindNumber   Kind = "number"   // float64 or json.Number
	KindDuration Kind = "duration" // time.Duration; nanoseconds in JSON
	KindSize     Kind = "size"     // Size; bytes in JSON
	KindTime     Kind = "time"     // time.Time; RFC 3339 in JSON
	KindAny      Kind = "any"      // json.RawMessage; null is a value
	KindTemplate Kind = "template" // Template
	KindList     Kind = "list"     // a slice
	KindMap      Kind = "map"      // a map with string keys
	KindBlock    Kind = "block"    // a struct, written as `name { }`
	// KindChoice is a struct of pointers to structs, of which one is set. It
	// is written as `name "label" { }`, and is {"label": { }} in JSON.
	KindChoice Kind = "choice"
)

// Type is a setting's kind and, for those that have parts, its parts.
type Type struct {
	Kind Kind `json:"kind"`
	// Elem is the type of a list's or map's elements.
	Elem *Type `json:"elem,omitempty"`
	// Fields are a block's settings, or a choice's blocks.
	Fields []Field `json:"fields,omitempty"`
	// Nullable lets an element of a list or map be null.
	Nullable bool `json:"nullable,omitempty"`
}

// Field describes one setting.
type Field struct {
	Name string `json:"name"`
	Doc  string `json:"doc,omitempty"`
	Type Type   `json:"type"`
	// Default is spelled as Parse reads it. A choice's default is a label.
	Default  string `json:"default,omitempty"`
	Required bool   `json:"required,omitempty"`
	// Secret keeps the value out of logs, errors and status.
	Secret bool `json:"secret,omitempty"`
	// Fixed forbids a per-message expression. Settings inside blocks, and
	// those of anything but a handler, are always fixed.
	Fixed bool `json:"fixed,omitempty"`
	// Instead names the setting that takes the per-message parts which a Fixed
	// one cannot, for the load error to point to.
	Instead string `json:"instead,omitempty"`
	// Path makes a relative path start at the flow file that names it.
	Path bool `json:"path,omitempty"`
	// Enum lists the values that a string may have.
	Enum []string `json:"enum,omitempty"`
	// Min and Max bound a number, duration or size, spelled as Parse reads it.
	Min string `json:"min,omitempty"`
	Max string `json:"max,omitempty"`
	// Refs makes a string a reference to a block of one of these kinds. Its
	// value is spelled as on the command line: "queue.orders".
	Refs []string `json:"refs,omitempty"`
	// Excludes names the settings that cannot be given beside this one.
	Excludes []string `json:"excludes,omitempty"`
}

// Template is text that remembers which of its parts came from a message, so
// that a handler can keep those from changing the meaning of a URL or a path.
// Parts at even indexes are fixed text; those at odd indexes are per message.
type Template []string

// Config is a component's settings, as a flow gave them.
type Config struct {
	// Fixed is a JSON object of the settings known at load, with defaults
	// filled in. A per-message Template whose fixed parts are the same for
	// every message is here too, with its other parts empty.
	Fixed json.RawMessage
	// PerMessage names the other settings, in the order of Call.Args.
	PerMessage []string
}

// Arg is a per-message setting's value: the bytes themselves for a string,
// JSON for any other kind, and nil where the expression gave null.
type Arg []byte

// SettingError pins a load error to a setting.
type SettingError struct {
	// Name is the setting's name; "auth.token" for one inside a block.
	Name string
	Err  error
}

func (e *SettingError) Error() string { return e.Name + ": " + e.Err.Error() }
func (e *SettingError) Unwrap() error { return e.Err }

// Invalid returns a SettingError, formatted as by fmt.Errorf.
func Invalid(setting, format string, args ...any) error {
	return &SettingError{Name: setting, Err: fmt.Errorf(format, args...)}
}

// Component is what a loader needs of a handler, source or trigger type.
type Component struct {
	Spec Spec
	// Check finds what the spec cannot say is wrong with a config. It has no
	// effects. It may join several errors; each should be a SettingError.
	Check func(Config) error
}

// Describe returns the component whose config struct is C. If *C has a method
// Check() error, it is the component's check, run on the fixed settings.
func Describe[C any](spec Spec) Component {
	spec.Fields = FieldsOf[C]()
	return Component{Spec: spec, Check: func(config Config) error {
		settings, err := Decode[C](config)
		if err != nil {
			return err
		}
		if checker, ok := any(settings).(interface{ Check() error }); ok {
			return checker.Check()
		}
		return nil
	}}
}

// Decode returns the fixed settings of config as a C.
func Decode[C any](config Config) (*C, error) {
	settings := new(C)
	if len(config.Fixed) == 0 {
		return settings, nil
	}
	if err := json.Unmarshal(config.Fixed, settings); err != nil {
		return nil, fmt.Errorf("reading settings: %w", err)
	}
	return settings, nil
}
