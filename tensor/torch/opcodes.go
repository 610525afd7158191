package torch

const (
	highestProtocol = 5
	frameLengthSize = 8 // the bytes in the argument of FRAME
)

// The opcodes that Python writes under protocols 2 to 5, with the names in its pickle module.
// Those for the extension registry and out-of-band buffers are absent, since torch.save uses neither.
const (
	// Framing.
	opProto = 0x80
	opFrame = 0x95
	opStop  = '.'

	// The stack.
	opMark    = '('
	opPop     = '0'
	opPopMark = '1'

	// The memo.
	opBinPut     = 'q'
	opLongBinPut = 'r'
	opMemoize    = 0x94
	opBinGet     = 'h'
	opLongBinGet = 'j'

	// Constants and numbers.
	opNone     = 'N'
	opNewTrue  = 0x88
	opNewFalse = 0x89
	opInt      = 'I'
	opBinInt   = 'J'
	opBinInt1  = 'K'
	opBinInt2  = 'M'
	opLong1    = 0x8a
	opLong4    = 0x8b
	opBinFloat = 'G'

	// Strings and bytes.
	opShortBinString  = 'U'
	opBinString       = 'T'
	opShortBinUnicode = 0x8c
	opBinUnicode      = 'X'
	opBinUnicode8     = 0x8d
	opShortBinBytes   = 'C'
	opBinBytes        = 'B'
	opBinBytes8       = 0x8e
	opByteArray8      = 0x96

	// Containers.
	opEmptyTuple = ')'
	opTuple1     = 0x85
	opTuple2     = 0x86
	opTuple3     = 0x87
	opTuple      = 't'
	opEmptyList  = ']'
	opAppend     = 'a'
	opAppends    = 'e'
	opEmptySet   = 0x8f
	opAddItems   = 0x90
	opFrozenSet  = 0x91
	opEmptyDict  = '}'
	opSetItem    = 's'
	opSetItems   = 'u'

	// Classes, calls and persistent IDs.
	opGlobal      = 'c'
	opStackGlobal = 0x93
	opReduce      = 'R'
	opNewObj      = 0x81
	opNewObjEx    = 0x92
	opObj         = 'o'
	opBuild       = 'b'
	opBinPersID   = 'Q'
)
