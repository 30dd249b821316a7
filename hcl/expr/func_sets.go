package expr

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

func setFunctions() []function {
	return []function{
		define("toset(list list) list", "Makes a set: a sorted list with no repeats, whose elements are their own keys in `for`.", union),
		define("setunion(set list, more ...list) list", "Gives the set of what is in any of the lists.", union),
		define("setintersection(set list, more ...list) list", "Gives the set of what is in all of the lists.", sifting(true)),
		define("setsubtract(set list, other list) list", "Gives the set of what is in the first list but not the second.", sifting(false)),
		define("setproduct(first list, second list, more ...list) list", "Gives every combination of one element from each list.", product),
	}
}

// appendIdentity writes text that two values share exactly if they are equal.
func appendIdentity(f *frame, out []byte, v Value) ([]byte, error) {
	if err := f.spend(stepCost + len(v.text)); err != nil {
		return nil, err
	}
	switch v.Kind() {
	case KindString, KindRef:
		return append(append(strconv.AppendInt(append(out, '"'), int64(len(v.text)), 10), ':'), v.text...), nil
	case KindNumber:
		if reduced, err := add(v, Int(0)); err == nil {
			v = reduced
		}
		return append(appendNumber(out, v), ' '), f.spendOnNumber(v)
	case KindList, KindObject:
		parts := v.open()
		items, opener := parts.items, byte('[')
		if v.Kind() == KindObject {
			items, opener = nil, '{'
			for _, key := range sortedKeys(parts) {
				items = append(items, String(key), parts.items[parts.find(key)])
			}
		}
		out = append(out, opener)
		for _, item := range items {
			var err error
			if out, err = appendIdentity(f, out, item); err != nil {
				return nil, err
			}
		}
		return append(out, ']'), nil
	}
	return appendJSON(out, v)
}

// byIdentity returns the first of each group of equal items, keyed by identity.
func byIdentity(f *frame, items []Value) (*collection, error) {
	unique := &collection{}
	var id []byte
	for _, item := range items {
		var err error
		if id, err = appendIdentity(f, id[:0], item); err != nil {
			return unique, err
		}
		if unique.find(asString(id)) < 0 {
			unique.put(string(id), item)
		}
	}
	return unique, nil
}

// newSet sorts distinct items. Lists and objects stay in the order they came.
func newSet(items []Value) Value {
	slices.SortStableFunc(items, func(a, b Value) int {
		switch {
		case a.Kind() != b.Kind():
			return cmp.Compare(a.Kind(), b.Kind())
		case a.Kind() == KindNumber:
			order, _ := compareNumbers(a, b) // Those too large to compare stay where they are.
			return order
		}
		return strings.Compare(a.Text(), b.Text())
	})
	return Value{parts: &collection{kind: KindList, items: items, set: true}}
}

func union(f *frame, args []Value) (Value, error) {
	items, err := concatenate(args)
	if err != nil {
		return Value{}, err
	}
	unique, err := byIdentity(f, items)
	return newSet(unique.items), err
}

// sifting keeps the elements of the first list that are, or are not, in each other.
func sifting(keepShared bool) implementation {
	return func(f *frame, args []Value) (Value, error) {
		kept, err := byIdentity(f, args[0].Elements())
		if err != nil {
			return Value{}, err
		}
		for _, list := range args[1:] {
			other, err := byIdentity(f, list.Elements())
			if err != nil {
				return Value{}, err
			}
			sifted := &collection{}
			for i, id := range kept.keys {
				if other.find(id) >= 0 == keepShared {
					sifted.put(id, kept.items[i])
				}
			}
			kept = sifted
		}
		return newSet(kept.items), nil
	}
}

func product(f *frame, args []Value) (Value, error) {
	lists, count := make([][]Value, len(args)), 1
	for i, list := range args {
		lists[i] = list.Elements()
		count = min(count*len(lists[i]), maxRange+1)
	}
	if count > maxRange {
		return Value{}, errTooLong
	}
	if err := f.spend(count * (collectionCost + len(lists)*elementCost)); err != nil {
		return Value{}, err
	}
	rows := make([]Value, count)
	for i := range rows {
		row, rest := make([]Value, len(lists)), i
		for j, list := range slices.Backward(lists) {
			row[j], rest = list[rest%len(list)], rest/len(list)
		}
		rows[i] = List(row)
	}
	return List(rows), nil
}
