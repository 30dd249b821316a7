package execcall

import (
	"bytes"
	"fmt"
	"io"
)

// capped keeps a program's output, and calls overflow in place of passing limit.
type capped struct {
	data     []byte
	limit    int
	overflow func()
	full     bool
}

func (c *capped) Write(p []byte) (int, error) {
	if len(c.data)+len(p) > c.limit {
		c.full = true
		c.overflow()
		return 0, io.ErrShortWrite
	}
	c.data = append(c.data, p...)
	return len(p), nil
}

const tailSize = 1024

// tail keeps the last bytes written to it.
type tail struct {
	data []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.data = append(t.data, p...)
	if extra := len(t.data) - tailSize; extra > 0 {
		t.data, t.cut = append(t.data[:0], t.data[extra:]...), true
	}
	return len(p), nil
}

// excerpt is the end of an error's text. It starts at a whole line if it can,
// since half a secret is not recognised and hidden as a whole one is.
func (t *tail) excerpt() string {
	text := bytes.TrimSpace(t.data)
	if _, rest, ok := bytes.Cut(text, []byte("\n")); ok && t.cut {
		text = rest
	}
	if len(text) == 0 {
		return ""
	}
	return fmt.Sprintf(": %#q", text)
}
