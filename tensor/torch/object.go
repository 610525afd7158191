package torch

import "iter"

// An unpickled value is an any that holds nil, a bool, an int, a string, a global, an *object or an opaque.

// A global names a Python class or function.
type global struct{ module, name string }

// An object is a Python container, or the record of a call that Python would make and this package does not.
// Objects may form cycles.
type object struct {
	class global // the container's type, or what was called; zero if that has no name
	args  []any  // of the call
	items []any  // of a list, tuple or set
	pairs []any  // of a dict: keys and values in turn, and not a map, since hashing a key could take any time
	state any    // what Python would pass to __setstate__
}

// An opaque stands for a value that no weight depends on, and whose contents were skipped: a float, bytes, a huge
// integer or a long string.
type opaque struct{}

var (
	tupleClass       = global{"builtins", "tuple"}
	listClass        = global{"builtins", "list"}
	setClass         = global{"builtins", "set"}
	dictClass        = global{"builtins", "dict"}
	orderedDictClass = global{"collections", "OrderedDict"}

	// persistentLoad is the class of a persistent ID, which is a reference to data outside the pickle. The object's
	// args are the items of the ID.
	persistentLoad = global{"pickle", "persistent_load"}
)

// entries yields the keys and values of a dict.
func (o *object) entries() iter.Seq2[any, any] {
	return func(yield func(key, value any) bool) {
		for i := 0; i < len(o.pairs); i += 2 {
			if !yield(o.pairs[i], o.pairs[i+1]) {
				return
			}
		}
	}
}

// isEmpty reports whether o has no items, no entries and no state.
func (o *object) isEmpty() bool {
	return len(o.items) == 0 && len(o.pairs) == 0 && o.state == nil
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

// nonNegativeInt returns v if it is an integer that is not negative.
func nonNegativeInt(v any) (int, bool) {
	n, ok := v.(int)
	return n, ok && n >= 0
}
