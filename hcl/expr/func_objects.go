package expr

import (
	"slices"
	"strings"
)

func objectFunctions() []function {
	return []function{
		define("keys(object object) list", "Gives the keys, sorted.", func(_ *frame, args []Value) (Value, error) {
			return stringList(sortedKeys(args[0].open())), nil
		}),
		define("values(object object) list", "Gives the values, in the order of `keys`.", func(_ *frame, args []Value) (Value, error) {
			object := args[0].open()
			items := make([]Value, len(object.keys))
			for i, key := range sortedKeys(object) {
				items[i] = object.items[object.find(key)]
			}
			return List(items), nil
		}),
		define("lookup(object object, key string, default? any) any", "Gives the key's value, or the default if the object lacks the key.",
			func(_ *frame, args []Value) (Value, error) {
				if v, ok := args[0].Get(args[1].text); ok {
					return v, nil
				}
				if len(args) > 2 {
					return args[2], nil
				}
				return Value{}, &missingError{"the object", args[0], args[1]}
			}).with(selects),
		define("merge(objects ...any) object", "Combines objects, skipping nulls. A key keeps its first place and takes its last value.", merge).with(selects),
		define("zipmap(keys list, values list) object", "Pairs keys with values.", func(f *frame, args []Value) (Value, error) {
			keys, values := args[0].Elements(), args[1].Elements()
			if len(keys) != len(values) {
				return Value{}, unequalLengths(keys, values)
			}
			names, err := f.textsOf(keys)
			return Object(names, values), err
		}),
		define("transpose(object object) object", "Swaps the keys and values of an object of lists of strings.", transpose),
	}
}

func sortedKeys(object *collection) []string { return slices.Sorted(slices.Values(object.keys)) }

func merge(f *frame, args []Value) (Value, error) {
	objects, size, headerKeys := make([]*collection, 0, 4), 0, 0
	for _, v := range args {
		if v.Kind() == KindNull {
			continue
		}
		if v.Kind() != KindObject {
			return Value{}, mismatch("an object", v)
		}
		object := v.open()
		if objects, size = append(objects, object), size+len(object.keys); object.anyCase {
			headerKeys += len(object.keys)
		}
	}
	anyHeaders := headerKeys > 0
	cost := size * elementCost
	if anyHeaders { // Each of their names is compared with each other key.
		cost += size * (len(objects) + headerKeys)
	}
	if err := f.spend(cost); err != nil {
		return Value{}, err
	}
	merged := newObject(size)
	for i, object := range objects {
		for j, key := range object.keys {
			if !anyHeaders || !respelled(key, object, objects[i+1:]) {
				merged.put(key, object.items[j])
			}
		}
	}
	return merged.asObject(), nil
}

// respelled reports whether a later object overrides key in another letter
// case, which it does if either of the two holds headers.
func respelled(key string, object *collection, later []*collection) bool {
	return slices.ContainsFunc(later, func(other *collection) bool {
		return (object.anyCase || other.anyCase) &&
			slices.ContainsFunc(other.keys, func(name string) bool { return name != key && strings.EqualFold(name, key) })
	})
}

func transpose(f *frame, args []Value) (Value, error) {
	object, swapped := args[0].open(), newObject(0)
	for _, key := range sortedKeys(object) {
		list, err := only(KindList)(object.items[object.find(key)])
		if err != nil {
			return Value{}, err
		}
		texts, err := f.textsOf(list.Elements())
		if err == nil {
			err = f.spend(len(texts) * elementCost)
		}
		if err != nil {
			return Value{}, err
		}
		for _, text := range texts {
			swapped.group(text, String(key))
		}
	}
	return swapped.asObject(), nil
}
