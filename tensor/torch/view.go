package torch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A view is a tensor as PyTorch saves it: a strided view of a storage. The offset and strides count elements.
type view struct {
	name          string // in the state dict
	dtype         tensor.DType
	storageKey    string
	storageOffset int
	shape, stride []int
}

// A storageClass is what the name of a class such as torch.FloatStorage tells of the elements.
type storageClass struct {
	dtype       tensor.DType // zero if they are not supported
	elementSize int64
}

// storageClasses includes the unsupported classes, since the legacy format needs their sizes to step over them.
var storageClasses = map[string]storageClass{
	"BoolStorage":     {tensor.Bool, 1},
	"ByteStorage":     {tensor.U8, 1},
	"UntypedStorage":  {tensor.U8, 1},
	"CharStorage":     {tensor.I8, 1},
	"ShortStorage":    {tensor.I16, 2},
	"IntStorage":      {tensor.I32, 4},
	"LongStorage":     {tensor.I64, 8},
	"HalfStorage":     {tensor.F16, 2},
	"BFloat16Storage": {tensor.BF16, 2},
	"FloatStorage":    {tensor.F32, 4},
	"DoubleStorage":   {tensor.F64, 8},

	"ComplexFloatStorage":  {elementSize: 8},
	"ComplexDoubleStorage": {elementSize: 16},
	"QInt8Storage":         {elementSize: 1},
	"QUInt8Storage":        {elementSize: 1},
	"QInt32Storage":        {elementSize: 4},
	"QUInt4x2Storage":      {elementSize: 1},
	"QUInt2x4Storage":      {elementSize: 1},
}

var parameterClass = global{"torch.nn.parameter", "Parameter"}

// isTensor reports whether v is a tensor of any kind, even one that parseView refuses. PyTorch pickles a tensor as a
// call to a function such as torch._utils._rebuild_tensor_v2.
func isTensor(v any) bool {
	o, ok := v.(*object)
	if !ok {
		return false
	}
	isRebuild := strings.HasPrefix(o.class.module, "torch.") && strings.HasPrefix(o.class.name, "_rebuild_")
	return isRebuild || o.class == parameterClass
}

// parseViews returns the tensors in a state dict, and passes over its other entries.
func parseViews(dict *object) ([]view, error) {
	if len(dict.pairs)/2 > maxTensors {
		return nil, fmt.Errorf("the state dict is over the limit of %d tensors", maxTensors)
	}
	var views []view
	for key, value := range dict.entries() {
		name, ok := key.(string)
		if !ok || !isTensor(value) {
			continue
		}
		v, err := parseView(name, value.(*object))
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		views = append(views, v)
	}
	return views, nil
}

// unwrapTensor returns the call that would build the plain tensor inside a parameter or a subclass of Tensor.
func unwrapTensor(o *object) (function string, args []any) {
	const maxWrappers = 4 // there must be a bound, since they may form a cycle
	function, args = o.class.name, o.args
	for range maxWrappers {
		switch function {
		case "Parameter", "_rebuild_parameter", "_rebuild_parameter_with_state": // (data, requires_grad, ...)
			if len(args) == 0 { // before PyTorch 0.4, the data was in the state
				args = itemsOf(o.state)
			}
			if data, ok := at(args, 0).(*object); ok {
				function, args = data.class.name, data.args
			}
		case "_rebuild_from_type", "_rebuild_from_type_v2": // (func, new_type, args, state)
			inner, _ := at(args, 0).(global)
			function = inner.name
			args = itemsOf(at(args, 2))
		}
	}
	return function, args
}

// The positions of the arguments of _rebuild_tensor and its later versions, which add to them. Between the stride
// and the last ones come requires_grad and backward_hooks.
const (
	argStorage       = 0
	argStorageOffset = 1
	argSize          = 2
	argStride        = 3
	argMetadataV2    = 6
	argDTypeV3       = 6
	argMetadataV3    = 7
)

// parseView reads the description of a tensor from an object for which isTensor is true.
func parseView(name string, o *object) (view, error) {
	function, args := unwrapTensor(o)
	if function != "_rebuild_tensor" && function != "_rebuild_tensor_v2" && function != "_rebuild_tensor_v3" {
		return view{}, fmt.Errorf("only dense tensors with data are supported, and it is built by %q", function)
	}
	if len(itemsOf(at(args, argSize))) > maxDims {
		return view{}, fmt.Errorf("it is over the limit of %d dimensions", maxDims)
	}

	ref, refOK := parseStorageRef(at(args, argStorage))
	offset, offsetOK := nonNegativeInt(at(args, argStorageOffset))
	shape, shapeOK := parseDims(at(args, argSize))
	stride, strideOK := parseDims(at(args, argStride))
	offset += ref.offset // negative if it overflows
	if !refOK || !offsetOK || !shapeOK || !strideOK || len(shape) != len(stride) || offset < 0 {
		return view{}, errors.New("damaged: its description is malformed")
	}

	typeName := ref.class
	dtype := storageClasses[typeName].dtype
	metadata := at(args, argMetadataV2)
	if function == "_rebuild_tensor_v3" { // for the newer types, which have no storage class
		torchDType, _ := at(args, argDTypeV3).(global)
		typeName = torchDType.name
		dtype = dtypeNamed(typeName)
		metadata = at(args, argMetadataV3)
	}
	if dtype == 0 {
		return view{}, fmt.Errorf("its type, %q, is not supported", typeName)
	}
	// The metadata is a dict of the flags "neg" and "conj". Only complex tensors, refused above, have the second.
	if flags, ok := metadata.(*object); ok && len(flags.pairs) > 0 {
		return view{}, errors.New("it is a lazily negated view; save it after resolve_neg()")
	}
	return view{
		name:          name,
		dtype:         dtype,
		storageKey:    ref.key,
		storageOffset: offset,
		shape:         shape,
		stride:        stride,
	}, nil
}

// dtypeNamed returns the element type with a name such as "uint16", or 0 if there is none.
func dtypeNamed(name string) tensor.DType {
	for d := tensor.Bool; d.Size() > 0; d++ {
		if d.String() == name {
			return d
		}
	}
	return 0
}

// parseDims reads a tensor's size or stride, which is a tuple of integers that are not negative.
func parseDims(v any) ([]int, bool) {
	o, ok := v.(*object)
	if !ok || len(o.items) > maxDims {
		return nil, false
	}
	dims := make([]int, len(o.items))
	for i, item := range o.items {
		n, ok := nonNegativeInt(item)
		if !ok {
			return nil, false
		}
		dims[i] = n
	}
	return dims, true
}

// A storageRef is how a pickle refers to a storage.
type storageRef struct {
	class  string // a key of storageClasses, if it is known
	key    string
	offset int // in elements; only early versions of PyTorch saved views of storages
}

// The positions in a storage's persistent ID, which is ("storage", storage_type, key, location, numel). The legacy
// format adds view_metadata, which is None or (view_key, offset, numel). The location is the device that held the
// storage, and makes no difference to its bytes.
const (
	idTypeName     = 0
	idStorageType  = 1
	idKey          = 2
	idViewMetadata = 5

	viewMetadataOffset = 1
)

// parseStorageRef reads the persistent ID of a storage, and reports whether v is one.
func parseStorageRef(v any) (storageRef, bool) {
	id, ok := v.(*object)
	if !ok || id.class != persistentLoad || at(id.args, idTypeName) != "storage" {
		return storageRef{}, false
	}
	key, ok := at(id.args, idKey).(string)
	if !ok {
		return storageRef{}, false
	}
	storageType, _ := at(id.args, idStorageType).(global)
	ref := storageRef{class: storageType.name, key: key}

	if viewMetadata := at(id.args, idViewMetadata); viewMetadata != nil {
		ref.offset, ok = nonNegativeInt(at(itemsOf(viewMetadata), viewMetadataOffset))
	}
	return ref, ok
}
