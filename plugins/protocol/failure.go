package protocol

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/flowd/flowd/plugins/api"
)

// maxErrorText is how many bytes of an error's text are kept.
const maxErrorText = 8 << 10

// maxRetryAfter keeps one mistaken failure from halting a flow for days.
const maxRetryAfter = time.Hour

// FailureOf returns err's wire form, or nil for no error.
func FailureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	kind, retryAfter := api.Classify(err)
	text := err.Error()
	return &Failure{Kind: Failure_Kind(kind), Text: []byte(text[:min(len(text), maxErrorText)]), RetryAfterNanos: int64(retryAfter)}
}

// Err returns the failure as an error of its kind, or nil if f is nil. A kind
// from a later protocol is Failed.
func (f *Failure) Err() error {
	if f == nil {
		return nil
	}
	kind := api.Failed
	if _, known := Failure_Kind_name[int32(f.Kind)]; known {
		kind = api.FailureKind(f.Kind)
	}
	text := string(f.Text[:min(len(f.Text), maxErrorText)])
	return &api.Failure{Kind: kind, Err: errors.New(text), RetryAfter: min(max(time.Duration(f.RetryAfterNanos), 0), maxRetryAfter)}
}

// VerdictOf lists the errors that err joins, each with its setting.
func VerdictOf(err error) *Verdict {
	verdict := &Verdict{}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			verdict.Problems = append(verdict.Problems, VerdictOf(part).Problems...)
		}
	} else if setting, ok := errors.AsType[*api.SettingError](err); ok {
		verdict.Problems = []*Problem{{Setting: setting.Name, Text: []byte(setting.Err.Error())}}
	} else if err != nil {
		verdict.Problems = []*Problem{{Text: []byte(err.Error())}}
	}
	return verdict
}

// Err joins the verdict's problems. It is nil if there are none.
func (v *Verdict) Err() error {
	var problems []error
	for _, problem := range v.GetProblems() {
		err := errors.New(string(problem.Text))
		if problem.Setting != "" {
			err = &api.SettingError{Name: strings.Clone(problem.Setting), Err: err}
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

// CheckSize rejects a result whose body has more than limit bytes.
func CheckSize(body []byte, limit api.Size) error {
	if api.Size(len(body)) <= limit {
		return nil
	}
	return api.Reject(fmt.Errorf("the plugin's result has %d bytes, more than max_message_size (%s)", len(body), limit))
}
