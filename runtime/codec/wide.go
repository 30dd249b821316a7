package codec

import "errors"

// ForFiles returns the codec that also reads lines and JSON whose byte order mark
// says UTF-16, as PowerShell saves them, and lines that end in CR alone. From a
// peer, those bytes may be data.
func (c *Codec) ForFiles() *Codec {
	narrow := c.format
	switch format := narrow.(type) {
	case *Lines:
		narrow = fileLines{format}
	case *JSON:
	default:
		return c
	}
	widened := codecOf(narrow, 0)
	widened.limit = c.limit
	for _, name := range []string{"utf-16le", "utf-16be"} {
		charset, _ := charsetNamed(name)
		variant := codecOf(wide{narrow, charset}, 0)
		variant.limit, widened.variants = c.limit, append(widened.variants, variant)
	}
	return widened
}

// wide reads in UTF-16 a format whose frames end at ASCII characters.
type wide struct {
	format
	charset charset
}

func (w wide) layout() layout {
	narrow := w.format.layout()
	doubled := layout{overhead: 2 * narrow.overhead, mark: w.charset.mark, paired: true}
	if narrow.feed != "" {
		if doubled.feed = "\n\x00"; w.charset.unitAt([]byte(doubled.feed)) != '\n' {
			doubled.feed = "\x00\n"
		}
	}
	return doubled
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
