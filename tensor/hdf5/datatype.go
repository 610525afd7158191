package hdf5

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// The classes of type that can be read.
const (
	classInteger = 0
	classFloat   = 1
	classEnum    = 8
)

var otherClasses = map[int]string{
	2: "time", 3: "string", 4: "bit field", 5: "opaque", 6: "compound", 7: "reference",
	9: "variable-length", 10: "array", 11: "complex",
}

type integerFormat struct {
	size   int
	signed bool
}

var integers = map[integerFormat]tensor.DType{
	{1, true}: tensor.I8, {2, true}: tensor.I16, {4, true}: tensor.I32, {8, true}: tensor.I64,
	{1, false}: tensor.U8, {2, false}: tensor.U16, {4, false}: tensor.U32, {8, false}: tensor.U64,
}

type floatFormat struct{ size, signAt, exponentAt, exponentBits, mantissaAt, mantissaBits, bias int }

var floats = map[floatFormat]tensor.DType{
	{2, 15, 10, 5, 0, 10, 15}:    tensor.F16,
	{2, 15, 7, 8, 0, 7, 127}:     tensor.BF16,
	{4, 31, 23, 8, 0, 23, 127}:   tensor.F32,
	{8, 63, 52, 11, 0, 52, 1023}: tensor.F64,
}

// readDatatype decodes a datatype message. An enumeration is read as its integers, unless it is h5py's boolean.
func readDatatype(c *cursor) (dtype tensor.DType, bigEndian bool, err error) {
	start := *c
	first, members := start.int(1), start.int(2)
	if first&15 != classEnum {
		return readNumber(c)
	}
	c.skip(8)
	if dtype, bigEndian, err = readNumber(c); err != nil || dtype.Size() != 1 || members != 2 {
		return dtype, bigEndian, err
	}
	var names [2]string
	for i := range names {
		if names[i] = c.terminated(); first>>4 < 3 {
			c.skip(7 - len(names[i])%8)
		}
	}
	if values := string(c.bytes(2)); names == [2]string{"FALSE", "TRUE"} && values == "\x00\x01" {
		dtype = tensor.Bool
	}
	return dtype, bigEndian, c.err
}

func readNumber(c *cursor) (dtype tensor.DType, bigEndian bool, err error) {
	class, flags, size := c.int(1)&15, c.int(3), c.int(4)
	if class == 9 && flags&15 == 1 {
		return 0, false, unsupported("a variable-length string type")
	} else if class == 6 && flags&0xffff == 2 && c.terminated() == "r" {
		return 0, false, unsupported("a complex (compound) type")
	} else if class != classInteger && class != classFloat {
		name := cmp.Or(otherClasses[class], "unknown")
		return 0, false, cmp.Or(c.err, unsupported("the %s type", name))
	}
	offset, precision := c.int(2), c.int(2)
	kind := "an integer"
	if class == classInteger {
		dtype = integers[integerFormat{size, flags&8 != 0}]
	} else {
		kind = "a float"
		format := floatFormat{size, flags >> 8 & 0xff, c.int(1), c.int(1), c.int(1), c.int(1), c.int(4)}
		if flags>>4&7 == 2 { // the leading bit is implied, and the order is not a VAX's
			dtype = floats[format]
		}
	}
	if c.err != nil || dtype == 0 || offset != 0 || precision != 8*size {
		return 0, false, cmp.Or(c.err, unsupported("%s type of %d bits in %d bytes", kind, precision, size))
	}
	return dtype, flags&1 != 0, nil
}

var hostIsBigEndian = binary.NativeEndian.Uint16([]byte{0, 1}) == 1

// toNative turns stored elements into Go's.
func (a *Array) toNative(b []byte) {
	if size := a.dtype.Size(); size > 1 && a.bigEndian != hostIsBigEndian {
		for ; len(b) > 0; b = b[size:] {
			slices.Reverse(b[:size])
		}
	} else if a.dtype == tensor.Bool {
		for i := range b {
			b[i] = min(b[i], 1)
		}
	}
}
