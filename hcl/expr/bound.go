package expr

import (
	"errors"
	"strings"
	"sync/atomic"

	"github.com/flowd/flowd/plugins/api"
	"github.com/flowd/flowd/runtime/model"
)

// bound is a program that gives the value of one setting.
type bound struct {
	root    *node
	program *Program
	setting
	moved atomic.Pointer[model.Expr]
}

// Follow implements model.Expr.
func (b *bound) Follow(next model.Expr) { b.moved.Store(&next) }

// Eval implements model.Expr.
func (b *bound) Eval(scope *model.Scope) (api.Arg, error) {
	f := frames.Get().(*frame)
	f.scope = scope
	arg, err := b.eval(f)
	if err != nil {
		// The error may refer to the frame's memory, so it is worded now.
		arg, err = nil, errors.New(err.Error())
	}
	if f.release(); err != nil && b.moved.Load() != nil {
		return (*b.moved.Load()).Eval(scope)
	}
	return arg, err
}

func (b *bound) eval(f *frame) (api.Arg, error) {
	n, err := b.root.arm(f)
	if err != nil {
		return nil, err
	}
	kind := b.Type.Kind
	switch {
	case kind == api.KindAny && n.emit != nil:
		return f.result(n.emit(f, f.out[:0]))
	case b.listsTemplates(n):
		return f.result(b.appendTemplates(f.out[:0], n, func(element *node) (api.Template, error) { return evalParts(f, element, api.Template{""}) }))
	case kind == api.KindTemplate && n.pieces != nil:
		parts, err := evalParts(f, n, make(api.Template, 1, 8))
		if err != nil {
			return nil, err
		}
		arg, err := f.result(b.appendTemplate(f.out[:0], parts))
		return arg, n.locate(err)
	}
	v, err := n.eval(f)
	if err != nil {
		return nil, err
	}
	if kind == api.KindAny && n.path == "body" {
		return asBytes(strings.TrimPrefix(f.body.text, byteOrderMark)), nil
	}
	arg, err := b.convert(f, v, n.constant)
	if err != nil {
		return nil, n.blame(err)
	}
	return arg, nil
}

func (b *bound) convert(f *frame, v Value, fixed bool) (api.Arg, error) {
	switch kind := b.Type.Kind; {
	case v.Kind() == KindNull && kind != api.KindAny:
		return nil, b.checkAbsent()
	case kind == api.KindString:
		text, err := b.text(v)
		return asBytes(text), err
	case kind == api.KindBool:
		holds, err := v.toBool()
		return asBytes(Bool(holds).Text()), err
	}
	s := b.setting
	s.fromMessage = !fixed
	return f.result(s.append(f.out[:0], v))
}

// result copies what was written to the frame's buffer.
func (f *frame) result(out []byte, err error) (api.Arg, error) {
	if err != nil {
		return nil, err
	}
	f.out = out
	return owned(out), nil
}
