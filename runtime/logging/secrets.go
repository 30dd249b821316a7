package logging

import (
	"slices"
	"sync/atomic"
)

// Secrets are those of every configuration so far. Earlier ones stay hidden,
// since work from before a reload may still name them.
type Secrets struct {
	all    []string
	redact atomic.Pointer[func(string) string]
}

// Add takes in more. Its calls must not overlap, and one must precede Redact.
func (s *Secrets) Add(secrets []string) {
	s.all = slices.Compact(slices.Sorted(slices.Values(append(s.all, secrets...))))
	s.redact.Store(new(Redactor(s.all)))
}

// Redact hides them in a text.
func (s *Secrets) Redact(text string) string { return (*s.redact.Load())(text) }
