package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/tensor"
)

const (
	magic     = "\x93NUMPY"
	maxHeader = 1 << 16
	maxDims   = 64 // as in NumPy
)

var dtypes = map[string]tensor.DType{
	"b1": tensor.Bool,
	"i1": tensor.I8, "i2": tensor.I16, "i4": tensor.I32, "i8": tensor.I64,
	"u1": tensor.U8, "u2": tensor.U16, "u4": tensor.U32, "u8": tensor.U64,
	"f2": tensor.F16, "f4": tensor.F32, "f8": tensor.F64,
}

// The header is a Python dictionary of three entries, in any order.
var (
	descrEntry = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([^'"]*)['"]`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

type header struct {
	dtype   tensor.DType
	shape   []int
	swapped bool // the byte order is not this machine's
	fortran bool
}

// byteOrders returns NumPy's marks for this machine's byte order and for the other.
func byteOrders() (native, foreign string) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		return "<", ">"
	}
	return ">", "<"
}

func readHeader(r io.Reader) (header, error) {
	var start [12]byte
	if _, err := io.ReadFull(r, start[:10]); err != nil {
		return header{}, fmt.Errorf("header: %w", unexpected(err))
	}
	if string(start[:6]) != magic {
		return header{}, fmt.Errorf("not an array: the file begins %q", start[:6])
	}
	if major := start[6]; major < 1 || major > 3 {
		return header{}, fmt.Errorf("version %d is not from 1 to 3", major)
	} else if major > 1 { // the length has four bytes, not two
		if _, err := io.ReadFull(r, start[10:]); err != nil {
			return header{}, fmt.Errorf("header: %w", unexpected(err))
		}
	}
	length := binary.LittleEndian.Uint32(start[8:])
	if length > maxHeader {
		return header{}, fmt.Errorf("the header has %d bytes, and the limit is %d", length, maxHeader)
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(r, text); err != nil {
		return header{}, fmt.Errorf("header: %w", unexpected(err))
	}
	return parseHeader(string(text))
}

func parseHeader(text string) (header, error) {
	descr, order, shape := descrEntry.FindStringSubmatch(text), orderEntry.FindStringSubmatch(text), shapeEntry.FindStringSubmatch(text)
	if order == nil || shape == nil || !strings.Contains(text, "descr") {
		return header{}, fmt.Errorf("the header lacks descr, fortran_order or shape: %.80q", text)
	}
	if descr == nil {
		return header{}, errors.New("structured arrays are not supported")
	}
	_, foreign := byteOrders()
	h := header{dtype: dtypes[descr[2]], swapped: descr[1] == foreign, fortran: order[1] == "True"}
	if strings.HasPrefix(descr[2], "O") {
		return header{}, errors.New("object arrays hold pickles, and are refused")
	} else if h.dtype == 0 {
		return header{}, fmt.Errorf("elements of type %.20q are not supported", descr[2])
	}
	for dim := range strings.FieldsSeq(strings.ReplaceAll(shape[1], ",", " ")) {
		n, err := strconv.Atoi(strings.TrimSuffix(dim, "L")) // as Python 2 wrote it
		if err != nil || n < 0 || len(h.shape) == maxDims {
			return header{}, fmt.Errorf("the shape (%.80s) is not up to %d lengths", shape[1], maxDims)
		}
		h.shape = append(h.shape, n)
	}
	return h, nil
}

func formatHeader(dtype tensor.DType, shape []int) ([]byte, error) {
	code := ""
	for c, d := range dtypes {
		if d == dtype {
			code = c
		}
	}
	if code == "" || len(shape) > maxDims {
		return nil, fmt.Errorf("NumPy has no array like %v%v", dtype, shape)
	}
	order, _ := byteOrders()
	if dtype.Size() == 1 {
		order = "|"
	}
	dims := strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", ", ")
	if len(shape) == 1 {
		dims += ","
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, code, dims)
	text += strings.Repeat(" ", 63-(10+len(text))%64) + "\n" // the elements begin at a multiple of 64
	return append(binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(text))), text...), nil
}
