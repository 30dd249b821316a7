package expr

import "slices"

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
	objects, size, anyHeaders := make([]*collection, 0, 4), 0, false
	for _, v := range args {
		if v.Kind() == KindNull {
			continue
		}
		if v.Kind() != KindObject {
			return Value{}, mismatch("an object", v)
		}
		object := v.open()
		objects, size, anyHeaders = append(objects, object), size+len(object.keys), anyHeaders || object.anyCase
	}
	cost := size * elementCost
	if anyHeaders { // Each key may be looked for in each object.
		cost *= len(objects)
	}
	if err := f.spend(cost); err != nil {
		return Value{}, err
	}
	merged := newObject(size)
	for i, object := range objects {
		var overridden map[string]bool
		if anyHeaders {
			overridden = respelled(object, objects[i+1:])
		}
		for j, key := range object.keys {
			if !overridden[key] {
				merged.put(key, object.items[j])
			}
		}
	}
	return merged.asObject(), nil
}

// respelled returns the keys that a later object overrides in another letter
// case, which it does if either of the two holds headers.
func respelled(object *collection, later []*collection) (keys map[string]bool) {
	note := func(key, override string) {
		if key == override {
			return
		}
		if keys == nil {
			keys = map[string]bool{}
		}
		keys[key] = true
	}
	for _, other := range later {
		if other.anyCase {
			for _, key := range object.keys {
				if i := other.find(key); i >= 0 {
					note(key, other.keys[i])
				}
			}
		} else if object.anyCase {
			for _, name := range other.keys {
				if i := object.find(name); i >= 0 {
					note(object.keys[i], name)
				}
			}
		}
	}
	return keys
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
