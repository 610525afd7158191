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

// A file begins with a prefix: the magic string, a byte each for the major and minor version, and HEADER_LEN. That is
// the length of the header's text, as a little-endian number of two bytes in version 1 and four in later versions.
const (
	magic              = "\x93NUMPY"
	majorVersionOffset = len(magic)
	headerLenOffset    = len(magic) + 2
	prefixSizeV1       = headerLenOffset + 2
	prefixSizeV2       = headerLenOffset + 4

	dataAlignment = 64 // the header is padded so that the elements begin at a multiple of this
	maxHeaderLen  = 1 << 16
	maxDims       = 64 // as in NumPy
)

// dtypes maps NumPy's type codes, which are a kind and a size in bytes, to element types.
var dtypes = map[string]tensor.DType{
	"b1": tensor.Bool,
	"i1": tensor.I8, "i2": tensor.I16, "i4": tensor.I32, "i8": tensor.I64,
	"u1": tensor.U8, "u2": tensor.U16, "u4": tensor.U32, "u8": tensor.U64,
	"f2": tensor.F16, "f4": tensor.F32, "f8": tensor.F64,
}

// The header's text is a Python dictionary of three entries, in any order:
//
//	{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
//
// The value of descr is a mark for the byte order, followed by a type code.
var (
	descrEntry        = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([^'"]*)['"]`)
	fortranOrderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry        = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
)

// A header describes the elements that follow it.
type header struct {
	dtype        tensor.DType
	shape        []int
	byteSwapped  bool // the byte order is not this machine's
	fortranOrder bool // the first index varies fastest
}

// byteOrderMarks returns NumPy's marks for this machine's byte order and for the other.
func byteOrderMarks() (native, swapped string) {
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		return "<", ">"
	}
	return ">", "<"
}

// readHeader reads everything before the elements.
func readHeader(r io.Reader) (header, error) {
	var prefix [prefixSizeV2]byte // in version 1, the high bytes of HEADER_LEN stay zero
	if _, err := io.ReadFull(r, prefix[:prefixSizeV1]); err != nil {
		return header{}, fmt.Errorf("header: %w", noEOF(err))
	}
	if found := prefix[:len(magic)]; string(found) != magic {
		return header{}, fmt.Errorf("not an array: the file begins %q", found)
	}
	major := prefix[majorVersionOffset]
	if major < 1 || major > 3 {
		return header{}, fmt.Errorf("version %d is not from 1 to 3", major)
	}
	if major > 1 {
		if _, err := io.ReadFull(r, prefix[prefixSizeV1:]); err != nil {
			return header{}, fmt.Errorf("header: %w", noEOF(err))
		}
	}

	headerLen := binary.LittleEndian.Uint32(prefix[headerLenOffset:])
	if headerLen > maxHeaderLen {
		return header{}, fmt.Errorf("the header has %d bytes, and the limit is %d", headerLen, maxHeaderLen)
	}
	text := make([]byte, headerLen)
	if _, err := io.ReadFull(r, text); err != nil {
		return header{}, fmt.Errorf("header: %w", noEOF(err))
	}
	return parseHeader(string(text))
}

// parseHeader parses the header's dictionary.
func parseHeader(text string) (header, error) {
	descr := descrEntry.FindStringSubmatch(text)
	fortranOrder := fortranOrderEntry.FindStringSubmatch(text)
	shapeTuple := shapeEntry.FindStringSubmatch(text)
	if fortranOrder == nil || shapeTuple == nil || !strings.Contains(text, "descr") {
		return header{}, fmt.Errorf("the header lacks descr, fortran_order or shape: %.80q", text)
	}
	if descr == nil { // it is there but is no string, so it is a list of fields
		return header{}, errors.New("structured arrays are not supported")
	}

	mark, code := descr[1], descr[2]
	if strings.HasPrefix(code, "O") {
		return header{}, errors.New("object arrays hold pickles, and are refused")
	}
	dtype, ok := dtypes[code]
	if !ok {
		return header{}, fmt.Errorf("elements of type %.20q are not supported", code)
	}
	shape, err := parseShape(shapeTuple[1])
	if err != nil {
		return header{}, err
	}
	_, swapped := byteOrderMarks()
	return header{
		dtype:        dtype,
		shape:        shape,
		byteSwapped:  mark == swapped,
		fortranOrder: fortranOrder[1] == "True",
	}, nil
}

// parseShape parses the inside of a Python tuple, such as "2, 3".
func parseShape(text string) ([]int, error) {
	var shape []int
	for field := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		digits := strings.TrimSuffix(field, "L") // Python 2 marks a long integer so
		n, err := strconv.Atoi(digits)
		if err != nil || n < 0 || len(shape) == maxDims {
			return nil, fmt.Errorf("the shape (%.80s) is not up to %d lengths", text, maxDims)
		}
		shape = append(shape, n)
	}
	return shape, nil
}

// formatHeader returns everything before the elements, in version 1.0.
func formatHeader(dtype tensor.DType, shape []int) ([]byte, error) {
	code, ok := typeCode(dtype)
	if !ok || len(shape) > maxDims {
		return nil, fmt.Errorf("NumPy has no array like %v%v", dtype, shape)
	}
	mark, _ := byteOrderMarks()
	if dtype.Size() == 1 {
		mark = "|" // byte order does not apply
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", mark, code, formatShape(shape))

	// Spaces and a last newline fill the header out.
	padding := dataAlignment - (prefixSizeV1+len(text))%dataAlignment
	text += strings.Repeat(" ", padding-1) + "\n"

	b := append([]byte(magic), 1, 0) // the version
	b = binary.LittleEndian.AppendUint16(b, uint16(len(text)))
	return append(b, text...), nil
}

// typeCode returns NumPy's code for an element type, if it has one.
func typeCode(dtype tensor.DType) (code string, ok bool) {
	for code, d := range dtypes {
		if d == dtype {
			return code, true
		}
	}
	return "", false
}

// formatShape returns the inside of a Python tuple.
func formatShape(shape []int) string {
	lengths := make([]string, len(shape))
	for d, n := range shape {
		lengths[d] = strconv.Itoa(n)
	}
	if len(lengths) == 1 {
		return lengths[0] + "," // or it would be a number in parentheses
	}
	return strings.Join(lengths, ", ")
}
