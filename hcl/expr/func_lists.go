package expr

import (
	"errors"
	"fmt"
	"slices"
)

var errEmptyList = errors.New("the list is empty")

func listFunctions() []function {
	return []function{
		define("length(value any) number", "Counts a list's elements, an object's keys or a string's characters.", length).with(selects),
		define("element(list list, index int) any", "Gives an element; the index wraps around, and -1 is the last.", element).with(selects),
		define("index(list list, value any) number", "Gives the position of the first element that equals the value. None is an error.",
			func(f *frame, args []Value) (Value, error) {
				i, err := f.position(args[0].open(), args[1])
				if i < 0 && err == nil {
					err = fmt.Errorf("the list does not contain %s", describe(args[1]))
				}
				return Int(int64(i)), err
			}).with(selects),
		define("contains(list list, value any) bool", "Tells whether an element equals the value.",
			func(f *frame, args []Value) (Value, error) {
				i, err := f.position(args[0].open(), args[1])
				return Bool(i >= 0), err
			}).with(selects),
		define("concat(list list, more ...list) list", "Puts lists end to end.", func(_ *frame, args []Value) (Value, error) {
			items, err := concatenate(args)
			return List(items), err
		}),
		define("flatten(list list) list", "Replaces each list inside, at any depth, with its elements.", func(f *frame, args []Value) (Value, error) {
			items, err := flatten(f, nil, args[0])
			return List(items), err
		}),
		define("slice(list list, start int, end int) list", "Takes the elements from `start` up to, but not including, `end`.", slice).with(selects),
		define("chunklist(list list, size int) list", "Cuts a list into lists of at most `size` elements.", chunkList),
		define("reverse(list list) list", "Reverses a list.", func(_ *frame, args []Value) (Value, error) {
			items := slices.Clone(args[0].Elements())
			slices.Reverse(items)
			return List(items), nil
		}),
		define("sort(list list) list", "Sorts strings by their bytes. Numbers become strings first; `toset` sorts them by value.",
			func(f *frame, args []Value) (Value, error) {
				texts, err := f.textsOf(args[0].Elements())
				slices.Sort(texts)
				return stringList(texts), err
			}),
		define("distinct(list list) list", "Removes each element that equals an earlier one.",
			func(f *frame, args []Value) (Value, error) {
				unique, err := byIdentity(f, args[0].Elements())
				return List(unique.items), err
			}),
		define("compact(list list) list", "Removes nulls and empty strings.", func(_ *frame, args []Value) (Value, error) {
			return List(slices.DeleteFunc(slices.Clone(args[0].Elements()), isBlank)), nil
		}),
		define("coalesce(value any, more ...any) any", "Gives the first argument that is neither null nor an empty string.",
			first(isBlank, "every argument is null or an empty string")).with(selects),
		define("coalescelist(list list, more ...list) list", "Gives the first list that is not empty.",
			first(func(v Value) bool { return len(v.Elements()) == 0 }, "every list is empty")).with(selects),
		define("one(list list) any", "Gives a list's only element, or null if it is empty. More are an error.", one).with(selects),
		define("alltrue(list list) bool", "Tells whether every element is true.", quantifier(false)),
		define("anytrue(list list) bool", "Tells whether some element is true.", quantifier(true)),
		define("range(first number, limit? number, step? number) list",
			"Counts from `first` up to, but not including, `limit`. With one argument, counts from 0 up to it.", numberRange),
		define("matchkeys(values list, keys list, wanted list) list", "Keeps the values whose key, at the same position, is wanted.", matchKeys),
	}
}

func length(f *frame, args []Value) (Value, error) {
	switch v := args[0]; {
	case v.isCollection():
		return Int(int64(len(v.Elements()))), nil
	case v.isText():
		return Int(countCharacters(v.text)), f.spendReading(args)
	}
	return Value{}, mismatch("a list, an object or a string", args[0])
}

func element(_ *frame, args []Value) (Value, error) {
	items := args[0].Elements()
	count := int64(len(items))
	if count == 0 {
		return Value{}, errEmptyList
	}
	return items[(args[1].n%count+count)%count], nil
}

// listIndex finds the elements of a list by identity.
type listIndex struct {
	searches  int
	positions map[string]int
}

// position returns where wanted first stands in list, or -1. A long list that
// is searched again and again is indexed, so that a loop over another is linear.
func (f *frame) position(list *collection, wanted Value) (int, error) {
	var index *listIndex
	if len(list.items) > 4*indexFrom {
		if f.searched == nil {
			f.searched = map[*collection]*listIndex{}
		}
		if index = f.searched[list]; index == nil {
			index = new(listIndex)
			f.searched[list] = index
		}
		index.searches++
	}
	if index == nil || index.searches <= searchesBeforeIndex {
		i := slices.IndexFunc(list.items, func(item Value) bool { return f.equal(item, wanted) })
		return i, f.spend(0)
	}
	if index.positions == nil {
		index.positions = make(map[string]int, len(list.items))
		for i, item := range slices.Backward(list.items) {
			id, err := appendIdentity(f, nil, item)
			if err != nil {
				return 0, err
			}
			index.positions[asString(id)] = i
		}
	}
	id, err := appendIdentity(f, nil, wanted)
	if i, ok := index.positions[string(id)]; ok {
		return i, err
	}
	return -1, err
}

func concatenate(lists []Value) ([]Value, error) {
	if len(lists) == 1 {
		return lists[0].Elements(), nil
	}
	var items []Value
	for _, list := range lists {
		if items = append(items, list.Elements()...); len(items) > maxWork/elementCost {
			return nil, errTooMuchWork
		}
	}
	return items, nil
}

func flatten(f *frame, flat []Value, list Value) ([]Value, error) {
	items := list.Elements()
	err := f.spend(len(items) * elementCost)
	for i := 0; i < len(items) && err == nil; i++ {
		if items[i].Kind() == KindList {
			flat, err = flatten(f, flat, items[i])
		} else {
			flat = append(flat, items[i])
		}
	}
	return flat, err
}

func slice(_ *frame, args []Value) (Value, error) {
	items := args[0].Elements()
	if err := checkBounds(args[1].n, args[2].n, len(items)); err != nil {
		return Value{}, err
	}
	return List(items[args[1].n:args[2].n]), nil
}

func checkBounds(start, end int64, length int) error {
	if start < 0 || start > end || end > int64(length) {
		return fmt.Errorf("%d to %d is not a range within the length, %d", start, end, length)
	}
	return nil
}

func chunkList(f *frame, args []Value) (Value, error) {
	items, size := args[0].Elements(), args[1].n
	if size < 0 {
		return Value{}, errors.New("the size is negative")
	}
	if size == 0 || size > int64(len(items)) {
		size = int64(max(len(items), 1))
	}
	if err := f.spend(len(items) / int(size) * collectionCost); err != nil {
		return Value{}, err
	}
	var chunks []Value
	for chunk := range slices.Chunk(items, int(size)) {
		chunks = append(chunks, List(chunk))
	}
	return List(chunks), nil
}

func isBlank(v Value) bool { return v.Kind() == KindNull || v.Kind() == KindString && v.text == "" }

func first(skip func(Value) bool, complaint string) implementation {
	return func(_ *frame, args []Value) (Value, error) {
		for _, v := range args {
			if !skip(v) {
				return v, nil
			}
		}
		return Value{}, errors.New(complaint)
	}
}

func one(_ *frame, args []Value) (Value, error) {
	if count := len(args[0].Elements()); count > 1 {
		return Value{}, fmt.Errorf("the list has %d elements, not one or none", count)
	}
	v, _ := args[0].at(0)
	return v, nil
}

// quantifier looks for an element that is decisive. Null counts as false.
func quantifier(decisive bool) implementation {
	return func(_ *frame, args []Value) (Value, error) {
		for i, item := range args[0].Elements() {
			holds, err := item.toBool()
			if err != nil && item.Kind() != KindNull {
				return Value{}, atElement(i, err)
			}
			if holds == decisive {
				return Bool(decisive), nil
			}
		}
		return Bool(!decisive), nil
	}
}

func numberRange(f *frame, args []Value) (Value, error) {
	next, limit := Int(0), args[0]
	if len(args) > 1 {
		next, limit = args[0], args[1]
	}
	direction, err := compareNumbers(limit, next)
	if err != nil {
		return Value{}, err
	}
	step := Int(int64(direction | 1))
	if len(args) > 2 {
		step = args[2]
	}
	if sign, err := compareNumbers(step, Int(0)); err != nil || sign == 0 || sign == -direction {
		return Value{}, errors.New("the step does not lead to the limit")
	}
	count, err := subtract(limit, next)
	if err == nil {
		count, err = divide(count, step)
	}
	if err != nil {
		return Value{}, err
	}
	if excess, _ := compareNumbers(count, Int(maxRange)); excess > 0 {
		return Value{}, errTooLong
	}
	var items []Value
	for {
		if order, err := compareNumbers(limit, next); err != nil || order == 0 || order != direction {
			return List(items), err
		}
		items = append(items, next)
		if next, err = add(next, step); err == nil {
			err = f.spendOn(next)
		}
		if err != nil {
			return Value{}, err
		}
	}
}

func matchKeys(f *frame, args []Value) (Value, error) {
	values, keys := args[0].Elements(), args[1].Elements()
	if len(values) != len(keys) {
		return Value{}, unequalLengths(keys, values)
	}
	wanted, err := byIdentity(f, args[2].Elements())
	if err != nil {
		return Value{}, err
	}
	var kept []Value
	for i, key := range keys {
		id, err := appendIdentity(f, nil, key)
		if err != nil {
			return Value{}, err
		}
		if wanted.find(asString(id)) >= 0 {
			kept = append(kept, values[i])
		}
	}
	return List(kept), nil
}

func unequalLengths(keys, values []Value) error {
	return fmt.Errorf("the number of keys is %d, but of values %d", len(keys), len(values))
}
