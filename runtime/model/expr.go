package model

import "github.com/flowd/flowd/plugins/api"

// Expr is a per-message expression, compiled for one setting. It is safe for
// concurrent use.
type Expr interface {
	// Eval returns the value in the form that the setting's kind has as an
	// api.Arg; a condition gives "true" or "false". The caller may keep the
	// result, which may share bytes with the message. An error starts with the
	// file and line of what failed, and always rejects the message.
	Eval(scope *Scope) (api.Arg, error)
	// Digest is the same for expressions that are spelled alike, and that read
	// the same values at load.
	Digest() Digest
	// Follow has its errors name the lines of next, which has the same digest.
	Follow(next Expr)
}

// Scope is what expressions can read while one message goes through a chain.
type Scope struct {
	Message api.Message
	// Results are the outputs kept by into. A later one hides an earlier one
	// of the same name.
	Results []Result
	// State is the JSON object that expressions read as state, or nil.
	State []byte
	// Error is set in on_error.
	Error *Fault
	// Checked belongs to the evaluator: it is its index of the payload that it
	// last found to be JSON, so that it need not look again. It may be copied.
	Checked any
}

// Result is a handler's output, read as result.NAME.
type Result struct {
	Name    string
	Body    []byte
	Headers api.Headers
	Status  int
}

// Fault is what expressions read as error.
type Fault struct {
	Message string
	Handler string
}
