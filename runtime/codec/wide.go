package codec

import (
	"errors"
	"slices"
)

// ForFiles returns the codec that also reads lines and JSON whose byte order mark
// says UTF-16, as PowerShell saves them. From a peer, those bytes may be data.
func (c *Codec) ForFiles() *Codec {
	switch c.format.(type) {
	case *Lines, *JSON:
	default:
		return c
	}
	widened := *c
	widened.variants = slices.Clone(c.variants)
	for _, name := range []string{"utf-16le", "utf-16be"} {
		charset, _ := charsetNamed(name)
		variant := codecOf(wide{c.format, charset}, 0)
		variant.limit, widened.variants = c.limit, append(widened.variants, variant)
	}
	return &widened
}

// wide reads in UTF-16 a format whose frames end at ASCII characters.
type wide struct {
	format
	charset charset
}

func (w wide) layout() layout {
	return layout{overhead: 2 * w.format.layout().overhead, mark: w.charset.mark, paired: true}
}

func (w wide) newScanner() scanner { return &wideScanner{w.format.newScanner(), w.charset} }

type wideScanner struct {
	scanner
	charset charset
}

// scan shows the inner scanner a byte for each unit.
func (s *wideScanner) scan(data []byte) (n, lines int, done bool) {
	var narrow [128]byte
	for !done && len(data)-n >= 2 {
		units := narrow[:min(len(narrow), (len(data)-n)/2)]
		for i := range units {
			units[i] = byte(min(s.charset.unitAt(data[n+2*i:]), 0xff))
		}
		taken, ended, finished := s.scanner.scan(units)
		n, lines, done = n+2*taken, lines+ended, finished
	}
	if !done {
		n = len(data) // The stream may end in half a unit.
	}
	return n, lines, done
}

func (s *wideScanner) open(raw []byte, done bool) (body, framing []byte, err error) {
	if len(raw)%2 != 0 {
		return nil, nil, errors.New("the input ends within a character of UTF-16")
	}
	text, err := s.charset.decode(raw)
	if err != nil {
		return nil, nil, err
	}
	return s.scanner.open(text, done)
}
