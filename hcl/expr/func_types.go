package expr

func typeFunctions() []function {
	return []function{
		// These two have no implementation, as their arguments may fail: see guard.
		define("try(expression any, fallbacks ...any) any", "Gives the first argument that does not fail. Null is not a failure.", nil),
		define("can(expression any) bool", "Tells whether the argument can be evaluated.", nil),
		define("tostring(value any) string", "Converts a number or bool to a string. Null stays null.", conversion(toString)).with(selects),
		define("tonumber(value any) number", "Converts a string to a number, with all its digits. Null stays null.", conversion(Value.toNumber)).with(selects),
		define("tobool(value any) bool", "Converts `\"true\"` or `\"false\"` to a bool. Null stays null.", conversion(func(v Value) (Value, error) {
			holds, err := v.toBool()
			return Bool(holds), err
		})),
		define("tolist(value any) list", "Converts a set to a list, leaving its elements as they are. Null stays null.", conversion(func(v Value) (Value, error) {
			v, err := only(KindList)(v)
			return List(v.Elements()), err
		})).with(selects),
		define("tomap(value any) object", "Checks that a value is an object, leaving its values as they are. Null stays null.", conversion(only(KindObject))).with(selects),
	}
}

func conversion(convert func(Value) (Value, error)) implementation {
	return func(_ *frame, args []Value) (Value, error) {
		if args[0].Kind() == KindNull {
			return Value{}, nil
		}
		return convert(args[0])
	}
}
