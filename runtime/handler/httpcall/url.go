package httpcall

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/flowd/flowd/plugins/api"
)

// target is a rendered url setting.
type target struct {
	url *url.URL
	// text is the template's first part.
	text string
	// These say what the message had a hand in.
	choseScheme, choseHost, chosePort bool
}

// The places in a URL, in the order that they come.
const (
	inScheme = iota
	inHost
	inPath
	inQuery
)

// urlWriter builds a URL, and knows which place it has reached.
type urlWriter struct {
	target
	written []byte
	place   int
	// segment is where the path's current segment starts, and tainted says
	// that the message had a hand in it.
	segment int
	tainted bool
	err     error
}

var errNotHTTP = errors.New("it must start with http:// or https://, and a host")

// render joins a template's parts. Its errors leave the URL out, as that may
// hold secrets.
func render(template api.Template) (*target, error) {
	if len(template) == 0 {
		return nil, errNotHTTP
	}
	w := &urlWriter{target: target{text: template[0]}, written: make([]byte, 0, 128)}
	for i, part := range template {
		if i%2 == 1 {
			w.value(part)
			continue
		}
		if i == len(template)-1 {
			part = strings.TrimRight(part, "\r\n") // As a heredoc or a file leaves it.
		}
		w.syntax(part, false)
	}
	w.endSegment()
	if w.err != nil {
		return nil, w.err
	}
	u, err := url.Parse(string(w.written))
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errNotHTTP
	case w.choseHost && u.User != nil:
		return nil, errors.New("a host that comes from the message cannot have a user name before it; use an auth block")
	}
	w.url = u
	return &w.target, nil
}

// value writes a part that came from the message.
func (w *urlWriter) value(text string) {
	switch {
	case len(w.written) == 0: // It is a URL of its own, as a link to the next page is.
		w.choseScheme, w.choseHost, w.chosePort = true, true, true
		w.syntax(text, true)
	case w.place == inScheme:
		w.err = errNotHTTP
	case w.place == inHost:
		if strings.ContainsFunc(text, func(r rune) bool { return r > 127 || !unreserved(byte(r)) && !strings.ContainsRune(":[]", r) }) {
			w.err = errors.New("the part that comes from the message is not a host name")
		}
		afterColon := slices.Contains(w.written[w.segment:], ':')
		w.choseHost, w.chosePort = true, w.chosePort || afterColon || strings.Contains(text, ":")
		w.written = append(w.written, text...)
	default:
		w.tainted = true
		for i := range len(text) {
			w.put(text[i], unreserved(text[i]))
		}
	}
}

// syntax writes text whose delimiters count. It escapes what a URL cannot
// hold: given one such byte, net/url would encode the path anew, and so turn
// an escaped slash into a real one.
func (w *urlWriter) syntax(text string, fromMessage bool) {
	for i := range len(text) {
		c := text[i]
		switch {
		case w.place == inScheme:
			if c == '/' && strings.HasSuffix(string(w.written), ":/") {
				w.place, w.segment = inHost, len(w.written)+1
			}
		case c == '?' || c == '#':
			w.endSegment()
			w.place = inQuery
		case c == '/' && w.place != inQuery:
			w.endSegment()
			w.place, w.segment = inPath, len(w.written)+1
		case w.place != inHost:
			w.tainted = w.tainted || fromMessage
			w.put(c, unreserved(c) || strings.IndexByte("!$&'()*+,;=:@[]/", c) >= 0 || startsEscape(text[i:]))
			continue
		}
		w.written = append(w.written, c)
	}
}

// endSegment refuses a segment by which a message would reach another resource.
func (w *urlWriter) endSegment() {
	if w.place == inPath && w.tainted {
		segment, _ := url.PathUnescape(string(w.written[w.segment:])) // put wrote only sound escapes.
		if segment == "" || segment == "." || segment == ".." {
			w.err = fmt.Errorf("a path segment that comes from the message cannot be %q", segment)
		}
	}
	w.tainted = false
}

func (w *urlWriter) put(c byte, plain bool) {
	const digits = "0123456789ABCDEF"
	if plain {
		w.written = append(w.written, c)
	} else {
		w.written = append(w.written, '%', digits[c>>4], digits[c&15])
	}
}

func unreserved(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '.' || c == '_' || c == '~'
}

func startsEscape(text string) bool {
	return len(text) >= 3 && text[0] == '%' && strings.Trim(text[1:3], "0123456789abcdefABCDEF") == ""
}

// checkOutline finds at load what is wrong with a url whatever the message. An
// absent outline is one whose fixed parts also depend on the message.
func checkOutline(outline api.Template, hosts hostList) error {
	if len(outline) == 0 {
		return nil
	}
	sample := slices.Clone(outline)
	for i := 1; i < len(sample); i += 2 {
		sample[i] = "1"
	}
	// With no fixed scheme the message gives a whole URL, which no sample stands for.
	whole := len(sample) > 1 && sample[0] == ""
	to, err := render(sample)
	switch {
	case err != nil && !whole:
		return &api.SettingError{Name: "url", Err: err}
	case (whole || to.choseHost) && len(hosts) == 0:
		return api.Invalid("url", "its host depends on the message; list the hosts that it may be in allow_hosts, or end the fixed host with a slash")
	}
	return nil
}
