package torch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A view is a tensor as PyTorch saves it: a way to walk through a storage, counted in elements.
type view struct {
	name          string
	storage       string // its key
	dtype         tensor.DType
	offset        int
	shape, stride []int
}

// storageClasses has the types that we cannot return too, since the legacy format needs their sizes to step over them.
var storageClasses = map[string]struct {
	dtype tensor.DType
	size  int64
}{
	"BoolStorage": {tensor.Bool, 1}, "ByteStorage": {tensor.U8, 1}, "UntypedStorage": {tensor.U8, 1},
	"CharStorage": {tensor.I8, 1}, "ShortStorage": {tensor.I16, 2}, "IntStorage": {tensor.I32, 4}, "LongStorage": {tensor.I64, 8},
	"HalfStorage": {tensor.F16, 2}, "BFloat16Storage": {tensor.BF16, 2}, "FloatStorage": {tensor.F32, 4}, "DoubleStorage": {tensor.F64, 8},
	"ComplexFloatStorage": {size: 8}, "ComplexDoubleStorage": {size: 16},
	"QInt8Storage": {size: 1}, "QUInt8Storage": {size: 1}, "QInt32Storage": {size: 4},
	"QUInt4x2Storage": {size: 1}, "QUInt2x4Storage": {size: 1},
}

var (
	parameterClass = global{"torch.nn.parameter", "Parameter"}
	errMalformed   = errors.New("damaged: its description is malformed")
)

// isTensor reports whether v is a tensor of any kind, even one that parseView refuses.
func isTensor(v any) bool {
	o, ok := v.(*object)
	return ok && (o.class == parameterClass || strings.HasPrefix(o.class.module, "torch.") && strings.HasPrefix(o.class.name, "_rebuild_"))
}

// unwrap returns the call that would build the plain tensor inside a parameter or a subclass.
func unwrap(o *object) (function string, args []any) {
	function, args = o.class.name, o.args
	for range 4 { // the wrappers may form a cycle
		switch function {
		case "Parameter", "_rebuild_parameter", "_rebuild_parameter_with_state":
			if len(args) == 0 { // before PyTorch 0.4
				args = itemsOf(o.state)
			}
			if inner, ok := at(args, 0).(*object); ok {
				function, args = inner.class.name, inner.args
			}
		case "_rebuild_from_type", "_rebuild_from_type_v2":
			inner, _ := at(args, 0).(global)
			function, args = inner.name, itemsOf(at(args, 2))
		}
	}
	return function, args
}

func parseView(name string, o *object) (view, error) {
	function, args := unwrap(o)
	if function != "_rebuild_tensor" && function != "_rebuild_tensor_v2" && function != "_rebuild_tensor_v3" {
		return view{}, fmt.Errorf("only dense tensors with data are supported, and it is built by %q", function)
	}
	ref, ok := parseStorageRef(at(args, 0))
	offset, okOffset := natural(at(args, 1))
	shape, okShape := dimensions(at(args, 2))
	stride, okStride := dimensions(at(args, 3))
	if len(itemsOf(at(args, 2))) > maxDims {
		return view{}, fmt.Errorf("it is over the limit of %d dimensions", maxDims)
	}
	if !ok || !okOffset || !okShape || !okStride || len(shape) != len(stride) || offset+ref.offset < 0 {
		return view{}, errMalformed
	}

	dtype, typeName, flags := storageClasses[ref.class].dtype, ref.class, at(args, 6)
	if function == "_rebuild_tensor_v3" { // for the newer types, which have no storage class
		class, _ := at(args, 6).(global)
		dtype, typeName, flags = dtypeNamed(class.name), class.name, at(args, 7)
	}
	if dtype == 0 {
		return view{}, fmt.Errorf("its type, %q, is not supported", typeName)
	}
	if flags, ok := flags.(*object); ok && len(flags.pairs) > 0 {
		return view{}, errors.New("it is a lazily negated view; save it after resolve_neg()")
	}
	return view{name, ref.key, dtype, offset + ref.offset, shape, stride}, nil
}

func dtypeNamed(name string) tensor.DType {
	for d := tensor.Bool; d.Size() > 0; d++ {
		if d.String() == name {
			return d
		}
	}
	return 0
}

func dimensions(v any) ([]int, bool) {
	o, ok := v.(*object)
	if !ok || len(o.items) > maxDims {
		return nil, false
	}
	dims := make([]int, len(o.items))
	for i, item := range o.items {
		if dims[i], ok = natural(item); !ok {
			return nil, false
		}
	}
	return dims, true
}

// A storageRef is how a pickle refers to a storage.
type storageRef struct {
	class, key string
	offset     int // in elements; only early versions of PyTorch saved parts of storages
}

// parseStorageRef reads ("storage", class, key, device, length), which in the legacy format ends with None
// or (key, offset, length). The device does not matter: the bytes are the same.
func parseStorageRef(v any) (ref storageRef, ok bool) {
	o, ok := v.(*object)
	if !ok || o.class != persistentID || at(o.args, 0) != "storage" {
		return ref, false
	}
	class, _ := at(o.args, 1).(global)
	ref.class = class.name
	ref.key, ok = at(o.args, 2).(string)
	if part := at(o.args, 5); ok && part != nil {
		ref.offset, ok = natural(at(itemsOf(part), 1))
	}
	return ref, ok
}
