package tensorjson

import (
	"bytes"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/gaggle-ml/gaggle/tensor"
)

func isFloat(dtype tensor.DType) bool {
	return dtype == tensor.F16 || dtype == tensor.BF16 || dtype == tensor.F32 || dtype == tensor.F64
}

// finite reports whether x is neither infinite nor NaN.
func finite(x float32) bool { return x-x == 0 }

// parseElement returns the bits of the element at text[start], the position after it, and whether it is a value of the
// type. An integer is exact, and may have neither a fraction nor an exponent.
func parseElement(text []byte, start int, dtype tensor.DType) (bits uint64, end int, fits bool) {
	if dtype == tensor.Bool {
		if bytes.HasPrefix(text[start:], []byte("true")) {
			return 1, start + len("true"), true
		}
		return 0, start + len("false"), bytes.HasPrefix(text[start:], []byte("false"))
	}

	x, end := parseNumber(text, start)
	if end == start {
		return 0, start, false
	}
	switch dtype {
	case tensor.F16:
		half := tensor.ToFloat16(x)
		return uint64(half), end, finite(half.Float32())
	case tensor.BF16:
		half := tensor.ToBFloat16(x)
		return uint64(half), end, finite(half.Float32())
	case tensor.F32:
		return uint64(math.Float32bits(x)), end, finite(x)
	case tensor.F64:
		double, err := strconv.ParseFloat(string(text[start:end]), 64)
		return math.Float64bits(double), end, err == nil
	case tensor.I8, tensor.I16, tensor.I32, tensor.I64:
		n, err := strconv.ParseInt(string(text[start:end]), 10, 8*dtype.Size())
		return uint64(n), end, err == nil
	}
	n, err := strconv.ParseUint(string(text[start:end]), 10, 8*dtype.Size())
	return n, end, err == nil
}

// appendElement appends the element with which data begins, as JSON.
func appendElement(b, data []byte, dtype tensor.DType) []byte {
	order := binary.LittleEndian
	switch dtype {
	case tensor.Bool:
		return strconv.AppendBool(b, data[0] != 0)
	case tensor.F16:
		return appendFloat(b, float64(tensor.Float16(order.Uint16(data)).Float32()), 32)
	case tensor.BF16:
		return appendFloat(b, float64(tensor.BFloat16(order.Uint16(data)).Float32()), 32)
	case tensor.F32:
		return appendFloat(b, float64(math.Float32frombits(order.Uint32(data))), 32)
	case tensor.F64:
		return appendFloat(b, math.Float64frombits(order.Uint64(data)), 64)
	}

	var word [8]byte
	copy(word[:], data[:dtype.Size()])
	n := order.Uint64(word[:])
	switch dtype {
	case tensor.I8, tensor.I16, tensor.I32, tensor.I64:
		unused := 64 - 8*dtype.Size() // shifting them out and back extends the sign
		return strconv.AppendInt(b, int64(n)<<unused>>unused, 10)
	}
	return strconv.AppendUint(b, n, 10)
}

// appendFloat appends the shortest text that gives x back. JSON has no numbers that are not finite, so those are
// strings, as in Protocol Buffers' JSON. NumPy and JavaScript convert them.
func appendFloat(b []byte, x float64, bitSize int) []byte {
	switch {
	case x-x == 0:
		return strconv.AppendFloat(b, x, 'g', -1, bitSize)
	case x > 0:
		return append(b, `"Infinity"`...)
	case x < 0:
		return append(b, `"-Infinity"`...)
	}
	return append(b, `"NaN"`...)
}
