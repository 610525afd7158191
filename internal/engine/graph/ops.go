package graph

// The comments give each operation's operands, with optional ones in brackets, and then the type of its Attr.
// An operation means what ONNX's newest one of that name does, unless its comment differs.
// An axis may be negative, and counts from the end. Shapes, axes, pads and indices are int64.
// Float16 and bfloat16 are only moved and cast: arithmetic is in float32, float64 and the integers.

// Leaves.
const (
	Input     Op = "Input"
	Parameter Op = "Parameter" // *Param
	Constant  Op = "Constant"  // tensor.Tensor
)

// Operations on each element of x.
const (
	Neg      Op = "Neg"
	Abs      Op = "Abs"
	Sign     Op = "Sign"
	Floor    Op = "Floor"
	Ceil     Op = "Ceil"
	Round    Op = "Round"
	Sqrt     Op = "Sqrt"
	Exp      Op = "Exp"
	Log      Op = "Log"
	Erf      Op = "Erf"
	Sin      Op = "Sin"
	Cos      Op = "Cos"
	Tan      Op = "Tan"
	Asin     Op = "Asin"
	Acos     Op = "Acos"
	Atan     Op = "Atan"
	Sinh     Op = "Sinh"
	Cosh     Op = "Cosh"
	Tanh     Op = "Tanh"
	Asinh    Op = "Asinh"
	Acosh    Op = "Acosh"
	Atanh    Op = "Atanh"
	Softplus Op = "Softplus"
	Not      Op = "Not"  // logical for bools, and bitwise for integers
	Cast     Op = "Cast" // tensor.DType

	ReLU        Op = "ReLU"
	Sigmoid     Op = "Sigmoid"
	SiLU        Op = "SiLU"        // x × sigmoid(x)
	GELU        Op = "GELU"        // the exact form, with erf
	GELUTanh    Op = "GELUTanh"    // its approximation by tanh
	HardSigmoid Op = "HardSigmoid" // x/6 + 1/2, clipped to [0, 1]
	HardSwish   Op = "HardSwish"   // x × HardSigmoid(x)
	Clip        Op = "Clip"        // Bounds; of floats only

	Dropout Op = "Dropout" // Drop; it changes x only in training
)

// Operations on each pair of elements of x and y, which broadcast as in NumPy, and have one type.
// Integers wrap, and dividing one by zero gives zero.
const (
	Add        Op = "Add"
	Sub        Op = "Sub"
	Mul        Op = "Mul"
	Div        Op = "Div"
	Pow        Op = "Pow"
	Mod        Op = "Mod"  // with the sign of y
	FMod       Op = "FMod" // with the sign of x
	Min        Op = "Min"
	Max        Op = "Max"
	And        Op = "And" // logical for bools, and bitwise for integers, as are Or and Xor
	Or         Op = "Or"
	Xor        Op = "Xor"
	ShiftLeft  Op = "ShiftLeft"
	ShiftRight Op = "ShiftRight"
	Equal      Op = "Equal"
	Less       Op = "Less"
	LessEqual  Op = "LessEqual"
	Where      Op = "Where" // condition, x, y
)

// Operations between float32s and the integers that stand for them. The scale is a float32, and the zero point has the
// integers' type. Both are scalars, or else have one shape such as [channels, 1, 1], which broadcasts along one axis.
const (
	Quantize   Op = "Quantize"   // x, scale, zero point: x / scale, rounded to even, plus the zero point, and saturated
	Dequantize Op = "Dequantize" // x, scale, zero point: (x − zero point) × scale. It is never folded.
)

// Operations that only move elements, or describe shapes.
const (
	Shape     Op = "Shape"     // x
	Range     Op = "Range"     // start, limit, step
	Reshape   Op = "Reshape"   // x, shape; bool: whether a 0 in shape means 0, and not x's size there
	Squeeze   Op = "Squeeze"   // x, axes
	Unsqueeze Op = "Unsqueeze" // x, axes
	Transpose Op = "Transpose" // x; []int: the axis of x that each of the result's is
	Concat    Op = "Concat"    // one or more; int: the axis
	Slice     Op = "Slice"     // x, starts, ends, axes, steps
	Expand    Op = "Expand"    // x, shape
	Tile      Op = "Tile"      // x, repeats
	Pad       Op = "Pad"       // x, pads, value, axes; string: the mode

	Gather          Op = "Gather"          // x, indices; int: the axis
	GatherElements  Op = "GatherElements"  // x, indices; int: the axis
	GatherND        Op = "GatherND"        // x, indices; int: the number of leading axes that they share
	ScatterElements Op = "ScatterElements" // x, indices, updates; Scatter
	ScatterND       Op = "ScatterND"       // x, indices, updates; Scatter
)

// Operations along axes. A reduction over no axes leaves x as it is.
const (
	ReduceSum  Op = "ReduceSum" // x, axes; bool: whether to keep those axes, with size 1. So are the next four.
	ReduceMean Op = "ReduceMean"
	ReduceProd Op = "ReduceProd"
	ReduceMin  Op = "ReduceMin"
	ReduceMax  Op = "ReduceMax"
	ArgMin     Op = "ArgMin" // x; Arg
	ArgMax     Op = "ArgMax" // x; Arg
	TopK       Op = "TopK"   // x, k; Top. Its value is the indices, in order.
	CumSum     Op = "CumSum" // x, axis; Scan

	Softmax    Op = "Softmax"    // x; int: the axis
	LogSoftmax Op = "LogSoftmax" // x; int: the axis
)

// Layers. An image's axes are batch, channels, and one or more of space.
const (
	MatMul          Op = "MatMul"          // x, y
	Linear          Op = "Linear"          // x, weight as [out, in], [bias]. It takes x's last axis.
	Conv            Op = "Conv"            // x, weight, [bias]; Window
	ConvTranspose   Op = "ConvTranspose"   // x, weight, [bias]; Window
	MaxPool         Op = "MaxPool"         // x; Window
	AvgPool         Op = "AvgPool"         // x; Window
	AdaptiveAvgPool Op = "AdaptiveAvgPool" // x; []int: the result's sizes in space. It is PyTorch's.
	Resize          Op = "Resize"          // x, float32 scales or int64 sizes, [roi]; Sampling
	BatchNorm       Op = "BatchNorm"       // x, scale, shift, mean, variance; Norm
	LayerNorm       Op = "LayerNorm"       // x, scale, [shift]; Norm
	// Attention takes q, k, v and a [mask], and a float64 scale. It is softmax(scale × q kᵀ + mask) v over the last
	// two axes. The others are the same in q, k and v, and the mask broadcasts to the scores. A query whose scores
	// are all -Inf gives zeros.
	Attention Op = "Attention"
)
