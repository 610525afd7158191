package hdf5

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
)

// The datatype classes that are told apart.
const (
	classFixedPoint     = 0
	classFloatingPoint  = 1
	classCompound       = 6
	classEnumerated     = 8
	classVariableLength = 9
)

// unsupportedClasses names the classes that are refused.
var unsupportedClasses = map[int]string{
	2:                   "time",
	3:                   "string",
	4:                   "bit field",
	5:                   "opaque",
	classCompound:       "compound",
	7:                   "reference",
	classVariableLength: "variable-length",
	10:                  "array",
	11:                  "complex",
}

// The parts of a datatype's "class bit field", whose meaning depends on the class.
const (
	bigEndianBit = 1 << 0 // fixed-point and floating-point
	signedBit    = 1 << 3 // fixed-point

	// Floating-point.
	normalizationMask = 0b11 << 4
	impliedLeadingOne = 2 << 4 // the normalization of IEEE 754
	vaxOrderBit       = 1 << 6
	signLocationShift = 8

	memberCountMask = 0xffff // compound and enumerated

	// Variable-length.
	variableTypeMask = 0x0f
	variableString   = 1 // as opposed to a sequence
)

// A datatypeHeader is the fields that begin a datatype of any class. Its properties follow.
type datatypeHeader struct {
	class    int
	version  int
	bitField int
	size     int // of an element, in bytes
}

func readDatatypeHeader(c *cursor) datatypeHeader {
	var h datatypeHeader
	classAndVersion := c.int(1)
	h.class = classAndVersion & 0x0f
	h.version = classAndVersion >> 4
	h.bitField = c.int(3)
	h.size = c.int(4)
	return h
}

// A fixedPointFormat is what tells the types of integer apart.
type fixedPointFormat struct {
	size   int
	signed bool
}

var integerTypes = map[fixedPointFormat]tensor.DType{
	{1, true}: tensor.I8, {1, false}: tensor.U8,
	{2, true}: tensor.I16, {2, false}: tensor.U16,
	{4, true}: tensor.I32, {4, false}: tensor.U32,
	{8, true}: tensor.I64, {8, false}: tensor.U64,
}

// A floatFormat is what tells the floating-point types apart.
type floatFormat struct {
	size               int // in bytes
	signLocation       int
	exponent, mantissa bitRange
	exponentBias       int
}

// A bitRange is some adjacent bits of a number. Its location is that of the lowest.
type bitRange struct{ location, size int }

var floatTypes = map[floatFormat]tensor.DType{
	{size: 2, signLocation: 15, exponent: bitRange{10, 5}, mantissa: bitRange{0, 10}, exponentBias: 15}:    tensor.F16,
	{size: 2, signLocation: 15, exponent: bitRange{7, 8}, mantissa: bitRange{0, 7}, exponentBias: 127}:     tensor.BF16,
	{size: 4, signLocation: 31, exponent: bitRange{23, 8}, mantissa: bitRange{0, 23}, exponentBias: 127}:   tensor.F32,
	{size: 8, signLocation: 63, exponent: bitRange{52, 11}, mantissa: bitRange{0, 52}, exponentBias: 1023}: tensor.F64,
}

// readDatatype sets the element type and byte order from a datatype message. An enumeration is read as its
// integers, unless it is h5py's boolean.
func (a *Array) readDatatype(c cursor) error {
	h := readDatatypeHeader(&c)
	if h.class != classEnumerated {
		return a.readNumericType(&c, h)
	}

	base := readDatatypeHeader(&c)
	if err := a.readNumericType(&c, base); err != nil {
		return err
	}
	if members := h.bitField & memberCountMask; members != 2 || a.dtype.Size() != 1 {
		return nil
	}
	var names [2]string
	for i := range names {
		names[i] = c.cString()
		if h.version < 3 {
			c.skip(7 - len(names[i])%8) // with its terminator, a name is padded to a multiple of 8 bytes
		}
	}
	values := string(c.bytes(2))
	if names == [2]string{"FALSE", "TRUE"} && values == "\x00\x01" {
		a.dtype = tensor.Bool
	}
	return c.err
}

// readNumericType sets the element type and byte order from the properties that follow h.
func (a *Array) readNumericType(c *cursor, h datatypeHeader) error {
	if h.class != classFixedPoint && h.class != classFloatingPoint {
		return refuseClass(c, h)
	}
	bitOffset := c.int(2)
	bitPrecision := c.int(2)

	var dtype tensor.DType
	var kind string
	if h.class == classFixedPoint {
		kind = "an integer"
		dtype = integerTypes[fixedPointFormat{size: h.size, signed: h.bitField&signedBit != 0}]
	} else {
		kind = "a float"
		dtype = readFloatType(c, h)
	}
	if c.err != nil {
		return c.err
	}
	if dtype == 0 || bitOffset != 0 || bitPrecision != 8*h.size {
		return unsupported("%s type of %d bits in %d bytes", kind, bitPrecision, h.size)
	}
	a.dtype = dtype
	a.bigEndian = h.bitField&bigEndianBit != 0
	return nil
}

// readFloatType reads the rest of a floating-point type's properties. It returns 0 if no DType matches them.
func readFloatType(c *cursor, h datatypeHeader) tensor.DType {
	format := floatFormat{size: h.size, signLocation: h.bitField >> signLocationShift & 0xff}
	format.exponent.location = c.int(1)
	format.exponent.size = c.int(1)
	format.mantissa.location = c.int(1)
	format.mantissa.size = c.int(1)
	format.exponentBias = c.int(4)
	if h.bitField&normalizationMask != impliedLeadingOne || h.bitField&vaxOrderBit != 0 {
		return 0
	}
	return floatTypes[format]
}

// refuseClass returns the error for a type that is not a number, in the words that a user of h5py would know.
func refuseClass(c *cursor, h datatypeHeader) error {
	if h.class == classVariableLength && h.bitField&variableTypeMask == variableString {
		return unsupported("a variable-length string type")
	}
	// h5py writes a complex number as a compound of "r" and "i".
	if h.class == classCompound && h.bitField&memberCountMask == 2 {
		if firstMember := c.cString(); firstMember == "r" {
			return unsupported("a complex (compound) type")
		}
	}
	name := cmp.Or(unsupportedClasses[h.class], "unknown")
	return c.fail(unsupported("the %s type", name))
}

var hostIsBigEndian = binary.NativeEndian.Uint16([]byte{0, 1}) == 1

// toNative converts stored elements in place: numbers to this machine's byte order, and booleans to 0 or 1.
func (a *Array) toNative(b []byte) {
	size := a.dtype.Size()
	switch {
	case size > 1 && a.bigEndian != hostIsBigEndian:
		for ; len(b) > 0; b = b[size:] {
			slices.Reverse(b[:size])
		}
	case a.dtype == tensor.Bool:
		for i := range b {
			b[i] = min(b[i], 1)
		}
	}
}
