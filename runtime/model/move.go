package model

// Where returns where the owner stands now.
func (o *Owner) Where() Position {
	if moved := o.moved.Load(); moved != nil {
		return *moved
	}
	return o.Pos
}

// Where returns where the handler stands now.
func (h *Handler) Where() Position {
	if moved := h.moved.Load(); moved != nil {
		return *moved
	}
	return h.Pos
}

// Follow has an owner that a reload leaves running name the lines of next, which
// has the same digest.
func (o *Owner) Follow(next *Owner) {
	o.moved.Store(new(next.Pos))
	if o.Listener != nil {
		followExpr(o.Listener.Key, next.Listener.Key)
	}
	followChain(o.Handlers(), next.Handlers(), map[*Chain]bool{})
}

func followChain(handlers, next []*Handler, seen map[*Chain]bool) {
	for i, h := range handlers {
		h.moved.Store(new(next[i].Pos))
		followExpr(h.Condition, next[i].Condition)
		for j, arg := range h.Args {
			followExpr(arg, next[i].Args[j])
		}
		for j, branch := range h.Cases {
			followExpr(branch.Condition, next[i].Cases[j].Condition)
			followChain(branch.Chain, next[i].Cases[j].Chain, seen)
		}
		if h.Called != nil && !seen[h.Called] {
			seen[h.Called] = true
			followChain(h.Called.Handlers, next[i].Called.Handlers, seen)
		}
	}
}

func followExpr(e, next Expr) {
	if e != nil {
		e.Follow(next)
	}
}
