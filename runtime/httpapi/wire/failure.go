package wire

import (
	"errors"
	"net/http"

	"github.com/flowd/flowd/runtime/control"
)

// What a request can fail with before it reaches the daemon.
var (
	// ErrUnauthorized: the token is missing or wrong.
	ErrUnauthorized = errors.New("unauthorized")
	// ErrForbidden: the request comes from another origin or host name.
	ErrForbidden = errors.New("forbidden")
	// ErrNotReady: the daemon is up, but takes no messages.
	ErrNotReady = errors.New("not ready")
	// ErrBusy: the API has as many connections, or bodies in flight, as it takes.
	ErrBusy = errors.New("busy")
)

// Failure is the body of every error, and the last line of a list that broke off.
type Failure struct {
	Error string `json:"error"`
	Code  string `json:"code"`
}

var failureKinds = [...]struct {
	err    error
	code   string
	status int
}{
	{control.ErrInvalid, "invalid", http.StatusBadRequest},
	{ErrUnauthorized, "unauthorized", http.StatusUnauthorized},
	{ErrForbidden, "forbidden", http.StatusForbidden},
	{ErrNotReady, "not_ready", http.StatusServiceUnavailable},
	{ErrBusy, "busy", http.StatusServiceUnavailable},
	{control.ErrNotFound, "not_found", http.StatusNotFound},
	{control.ErrConflict, "conflict", http.StatusConflict},
	{control.ErrTooLarge, "too_large", http.StatusRequestEntityTooLarge},
	{control.ErrFull, "full", http.StatusTooManyRequests},
	{control.ErrUnavailable, "unavailable", http.StatusServiceUnavailable},
	{control.ErrStopping, "stopping", http.StatusServiceUnavailable},
}

// NewFailure returns the JSON form of err, and its HTTP status.
func NewFailure(err error) (Failure, int) {
	for _, kind := range failureKinds {
		if errors.Is(err, kind.err) {
			return Failure{err.Error(), kind.code}, kind.status
		}
	}
	return Failure{err.Error(), "internal"}, http.StatusInternalServerError
}

// Err returns an error of the kind that the failure was made from.
func (f Failure) Err() error {
	for _, kind := range failureKinds {
		if f.Code == kind.code {
			return control.Errorf(kind.err, "%s", f.Error)
		}
	}
	return errors.New(f.Error)
}
