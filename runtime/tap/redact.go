package tap

import (
	"slices"
	"unicode/utf8"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/control"
)

// redactor hides the secrets in a text. Its methods return copies, since
// several watchers share a trace.
type redactor func(string) string

func (r redactor) event(e control.TapEvent) control.TapEvent {
	e.Message, e.Error, e.Steps = r.excerpt(e.Message), r.cut(e.Error), slices.Clone(e.Steps)
	for i := range e.Steps {
		s := &e.Steps[i]
		s.Before, s.After, s.Result, s.Error = r.excerpt(s.Before), r.excerpt(s.After), r.excerpt(s.Result), r.cut(s.Error)
	}
	return e
}

func (r redactor) excerpt(original *control.Excerpt) *control.Excerpt {
	if original == nil {
		return nil
	}
	e := *original
	e.ID, e.CorrelationID, e.ReplyTo, e.Body = r(e.ID), r(e.CorrelationID), r(e.ReplyTo), []byte(r.cut(string(e.Body)))
	e.Headers = make(api.Headers, len(e.Headers))
	for i, header := range original.Headers {
		e.Headers[i] = api.Header{Name: r(header.Name), Value: r(header.Value)}
	}
	return &e
}

// cut redacts the part of a text that is shown. It ends before a character or
// a secret that lies across the cut: redacting with and without what follows
// gives the same text only up to the start of such a secret.
func (r redactor) cut(text string) string {
	if len(text) <= shown {
		return r(text)
	}
	end := shown
	for end > shown-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	part, whole := r(text[:end]), r(text)
	same := 0
	for same < min(len(part), len(whole)) && part[same] == whole[same] {
		same++
	}
	return whole[:same]
}
