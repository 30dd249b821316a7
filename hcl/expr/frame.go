package expr

import (
	"fmt"
	"sync"
	"unsafe"

	"github.com/flowd/flowd/runtime/model"
)

const (
	// shareFrom is the size of payload from which its tape is left in the
	// scope for later expressions. Smaller ones are cheaper to scan again.
	shareFrom = 2 << 10
	// maxPooled is the largest output buffer that a frame keeps.
	maxPooled = 256 << 10
)

// frame is the working memory of one evaluation.
type frame struct {
	// Either scope is set or, while constants are folded, load.
	scope *model.Scope
	load  *Env

	slots []Value // loop variables
	stack []Value // arguments of the calls in progress
	spent int

	body    parsed
	others  map[string]*parsed
	headers Value
	// headerReads counts the headers that were read by a fixed name.
	headerReads int
	// searched holds the long lists in which elements have been looked for.
	searched map[*collection]*listIndex

	// tokens and out keep their memory from one evaluation to the next.
	tokens []token
	out    []byte
}

// parsed is the outcome of reading a text as JSON.
type parsed struct {
	document
	done bool
	root Value
	err  error
}

func (p *parsed) settle(name string, checked tape, err error) {
	p.done = true
	if err != nil {
		p.err = fmt.Errorf("%s %w", name, err)
		return
	}
	p.use(checked)
	p.root = p.value(0)
}

var frames = sync.Pool{New: func() any { return new(frame) }}

// release returns f to the pool, holding nothing of the message.
func (f *frame) release() {
	clear(f.slots)
	if cap(f.out) > maxPooled {
		f.out = nil
	}
	*f = frame{slots: f.slots, stack: f.stack, tokens: f.tokens, out: f.out}
	frames.Put(f)
}

func (f *frame) readBody() (Value, error) {
	if !f.body.done {
		checked, err := f.scanBody()
		f.body.settle("the payload", checked, err)
	}
	return f.body.root, f.body.err
}

func (f *frame) scanBody() (tape, error) {
	text := asString(f.scope.Message.Body)
	if len(text) < shareFrom {
		checked, err := scan(text, f.tokens)
		if err == nil {
			f.tokens = checked.tokens
		}
		return checked, err
	}
	// The tape keeps its text alive, so the same address means the same payload.
	if last, ok := f.scope.Checked.(tape); ok && len(last.text) == len(text) && unsafe.StringData(last.text) == unsafe.StringData(text) {
		return last, nil
	}
	checked, err := scan(text, make([]token, 0, len(text)/16))
	if err == nil {
		f.scope.Checked = checked
	}
	return checked, err
}

// readJSON reads data, which name stands for, at most once an evaluation.
func (f *frame) readJSON(name string, data []byte) (Value, error) {
	p := f.others[name]
	if p == nil {
		if f.others == nil {
			f.others = map[string]*parsed{}
		}
		p = new(parsed)
		checked, err := scan(asString(data), make([]token, 0, 4+len(data)/16))
		p.settle(name, checked, err)
		f.others[name] = p
	}
	return p.root, p.err
}

func (f *frame) readState() (Value, error) {
	if len(f.scope.State) == 0 {
		return Object(nil, nil), nil
	}
	return f.readJSON("state", f.scope.State)
}

// readHeader searches the message's own headers, unless many of many are read.
func (f *frame) readHeader(name string) (Value, bool) {
	if f.headerReads++; f.headerReads > searchesBeforeIndex && len(f.scope.Message.Headers) > indexFrom {
		return f.readHeaders().Get(name)
	}
	text, ok := f.scope.Message.Headers.Get(name)
	return String(text), ok
}

func (f *frame) readHeaders() Value {
	if f.headers.Kind() == KindNull {
		f.headers = headerObject(f.scope.Message.Headers)
	}
	return f.headers
}
