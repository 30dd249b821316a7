package api

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"
)

// ErrDrop, returned by a handler, ends the message's chain as a success.
var ErrDrop = errors.New("message dropped")

// FailureKind says whose fault a failure is, and so what flowd does next.
type FailureKind int

const (
	// Failed spends one of the message's attempts. It waits for its retry
	// while others flow. An error with no other kind has this one.
	Failed FailureKind = iota
	// Rejected means that the message can never succeed. It is a dead letter
	// at once.
	Rejected
	// Unavailable means that a dependency is away. The container backs off
	// and probes, and no attempt is spent.
	Unavailable
	// Ambiguous may be the message's fault or the dependency's, as a time-out
	// may. It counts as Failed once the same handler has succeeded for another
	// message, and as Unavailable until then.
	Ambiguous
)

func (k FailureKind) String() string {
	switch k {
	case Rejected:
		return "rejected"
	case Unavailable:
		return "unavailable"
	case Ambiguous:
		return "ambiguous"
	default:
		return "failed"
	}
}

// Failure is an error with a kind.
type Failure struct {
	Kind FailureKind
	Err  error
	// RetryAfter is the least time to wait before trying again, if the
	// dependency named one.
	RetryAfter time.Duration
}

func (f *Failure) Error() string {
	if f.Err == nil {
		return f.Kind.String() + ", with no cause given"
	}
	return f.Err.Error()
}

func (f *Failure) Unwrap() error { return f.Err }

// Reject marks err as Rejected. It is a failure even if err is nil.
func Reject(err error) error { return &Failure{Kind: Rejected, Err: err} }

// Unavailability marks err as Unavailable. retryAfter may be 0.
func Unavailability(err error, retryAfter time.Duration) error {
	return &Failure{Kind: Unavailable, Err: err, RetryAfter: retryAfter}
}

// Ambiguity marks err as Ambiguous.
func Ambiguity(err error) error { return &Failure{Kind: Ambiguous, Err: err} }

// Usable returns err, unless it is a nil pointer in a non-nil error, whose
// methods would panic. Then it returns an error that says so.
func Usable(err error) error {
	if err == nil {
		return nil
	}
	if value := reflect.ValueOf(err); value.Kind() == reflect.Pointer && value.IsNil() {
		return fmt.Errorf("the error is a nil %T: for success, return a plain nil", err)
	}
	return err
}

// Classify returns err's kind and the wait that it asks for. A missed deadline
// that has no kind of its own is Ambiguous.
func Classify(err error) (FailureKind, time.Duration) {
	if failure, ok := errors.AsType[*Failure](err); ok {
		return failure.Kind, failure.RetryAfter
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return Ambiguous, 0
	}
	return Failed, 0
}
