package loader

import (
	"bytes"

	"github.com/hashicorp/hcl/v2/hclwrite"
)

// Format reads a file, and returns it as it is and in HCL's canonical layout,
// which has LF line ends and no byte order mark. Its error is always an *Error.
func Format(path string) (before, after []byte, err error) {
	l := newLoader(Options{})
	if before, err = readCapped(path); err != nil {
		l.unreadable(path, err)
	} else if f := l.parse(path, false); f != nil && !l.failed() {
		return before, canonical(f), nil
	}
	return nil, nil, l.report()
}

func canonical(f *file) []byte {
	text := bytes.TrimSpace(hclwrite.Format(f.source))
	if len(text) == 0 {
		return nil
	}
	return append(text, '\n')
}
