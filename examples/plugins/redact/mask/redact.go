package mask

import (
	"bytes"
	"encoding/json"
	"strings"
)

// redact returns document, which is valid JSON, with mask in place of each
// value that a path leads to. It reads the document once.
func redact(document []byte, paths []string, mask []byte) []byte {
	w := walker{in: document, at: bomLength(document), mask: mask}
	w.value(paths)
	if w.out == nil {
		return document
	}
	return append(w.out, document[w.copied:]...)
}

func bomLength(document []byte) int {
	return len(document) - len(bytes.TrimPrefix(document, []byte("\uFEFF")))
}

type walker struct {
	in     []byte
	at     int
	mask   []byte
	out    []byte
	copied int // How much of in has been dealt with in out.
}

// value walks over one value, masking what paths lead to from there.
func (w *walker) value(paths []string) {
	switch opener := w.next(); opener {
	case '"':
		w.text()
	case '{', '[':
		w.at++
		for c := w.next(); c != '}' && c != ']'; c = w.next() {
			if opener == '{' {
				w.member(paths)
			} else {
				w.value(paths)
			}
		}
		w.at++
	default:
		for w.at < len(w.in) && !isFiller(w.in[w.at]) && w.in[w.at] != '}' && w.in[w.at] != ']' {
			w.at++
		}
	}
}

// member walks over a key and its value. A key with a dot in it matches too:
// "a.b" masks the 1 of both {"a":{"b":1}} and {"a.b":1}.
func (w *walker) member(paths []string) {
	quoted := w.text()
	key := quoted[1 : len(quoted)-1]
	if len(paths) > 0 && bytes.IndexByte(key, '\\') >= 0 {
		var unescaped string
		_ = json.Unmarshal(quoted, &unescaped) // The document is valid.
		key = []byte(unescaped)
	}
	var deeper []string
	for _, path := range paths {
		if len(path) < len(key) || path[:len(key)] != string(key) {
			continue
		}
		if len(path) == len(key) {
			w.replace()
			return
		}
		if rest, ok := strings.CutPrefix(path[len(key):], "."); ok {
			deeper = append(deeper, rest)
		}
	}
	w.value(deeper)
}

func (w *walker) replace() {
	if w.out == nil {
		w.out = make([]byte, 0, len(w.in)+len(w.mask))
	}
	w.next()
	w.out = append(append(w.out, w.in[w.copied:w.at]...), w.mask...)
	w.value(nil)
	w.copied = w.at
}

// text walks over a string, and returns it with its quotes.
func (w *walker) text() []byte {
	start := w.at
	for w.at++; w.in[w.at] != '"'; w.at++ {
		if w.in[w.at] == '\\' {
			w.at++
		}
	}
	w.at++
	return w.in[start:w.at]
}

// next moves to the next value, key or closing bracket, and returns its first byte.
func (w *walker) next() byte {
	for isFiller(w.in[w.at]) {
		w.at++
	}
	return w.in[w.at]
}

func isFiller(c byte) bool { return c <= ' ' || c == ',' || c == ':' }
