package graph

// Bounds are the least and the greatest value that Clip lets through.
type Bounds struct{ Min, Max float64 }

// Drop describes a Dropout.
type Drop struct {
	Share  float64 // of the elements, that it zeroes
	Stream int     // is hashed into the mask, so that two dropouts of one row draw different ones
}

// Scatter says where updates go, and how they meet what is there.
type Scatter struct {
	Axis    int // of ScatterElements
	Combine Op  // Add, Mul, Min or Max; if empty, an update replaces
}

// Arg describes an ArgMin or an ArgMax.
type Arg struct {
	Axis int
	Keep bool // the axis stays, with size 1
	Last bool // of equal elements, the last wins
}

// Top describes a TopK.
type Top struct {
	Axis     int
	Smallest bool
}

// Scan describes a CumSum.
type Scan struct{ Exclusive, Reverse bool }

// A Norm describes a BatchNorm or a LayerNorm.
type Norm struct {
	Eps      float64
	Axis     int     // the first of the last axes, over which a LayerNorm normalises
	Momentum float64 // a batch's share in a BatchNorm's running statistics, as in PyTorch
	Fixed    bool    // in a program, a BatchNorm uses its running statistics, and leaves them alone
}

// A Window slides over an image. Each slice has an element for each axis of space.
type Window struct {
	Size, Stride, Dilation []int
	Before, After          []int // padding
	// Same, if "upper" or "lower", stands for the padding that gives size / stride places, with any odd one at that
	// end. A program has Before and After instead.
	Same string

	Groups   int   // of a convolution's channels; at least 1
	Extra    []int // added to the end of a ConvTranspose's result; may be nil
	Ceil     bool  // a pool has a last window that overhangs
	CountPad bool  // padding counts towards an AvgPool's divisor
}

// Sampling describes a Resize, in ONNX's words.
type Sampling struct {
	Mode        string // "nearest", "linear" or "cubic"
	Coordinates string // such as "half_pixel"
	Rounding    string // of "nearest", such as "round_prefer_floor"
	Aspect      string // "stretch", "not_larger" or "not_smaller"
	Axes        []int  // that the scales or sizes are of; nil means all

	CubicA, Outside           float64 // the cubic's coefficient, and the value beyond a region of interest
	Antialias, ExcludeOutside bool
}
