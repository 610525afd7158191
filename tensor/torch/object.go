package torch

import "iter"

// A pickle's values are nil, bool, int, string, global, *object and inert.
type (
	// A global names a Python class or function.
	global struct{ module, name string }

	// An object is a container, or the record of a call that was never made. Objects may form cycles.
	object struct {
		class global // zero if what was called has no name
		args  []any  // of the call
		items []any  // of a list, tuple or set
		pairs []any  // of a dict: keys and values in turn, since hashing a key could take any time
		state any    // what Python would pass to __setstate__
	}

	// inert stands for a value that no weight depends on: a float, bytes, a huge integer or a long string.
	inert struct{}
)

var (
	tupleClass   = global{"builtins", "tuple"}
	listClass    = global{"builtins", "list"}
	setClass     = global{"builtins", "set"}
	dictClass    = global{"builtins", "dict"}
	orderedDict  = global{"collections", "OrderedDict"}
	persistentID = global{"pickle", "persistent_load"} // refers to data outside the pickle
)

// entries yields the keys and values of a dict.
func (o *object) entries() iter.Seq2[any, any] {
	return func(yield func(key, value any) bool) {
		for i := 0; i < len(o.pairs) && yield(o.pairs[i], o.pairs[i+1]); i += 2 {
		}
	}
}

// itemsOf returns the items of v, or nil if it has none.
func itemsOf(v any) []any {
	if o, ok := v.(*object); ok {
		return o.items
	}
	return nil
}

// at returns values[i], or nil if there are too few.
func at(values []any, i int) any {
	if i < len(values) {
		return values[i]
	}
	return nil
}

// natural returns v if it is an integer that is not negative.
func natural(v any) (int, bool) {
	n, ok := v.(int)
	return n, ok && n >= 0
}
