package jpeg

import "errors"

// An UnsupportedError refuses a file that may well be valid. Every other error means that the file is damaged.
type UnsupportedError string

func (e UnsupportedError) Error() string { return string(e) }

var (
	errTruncated    = errors.New("it ends before all its pixels")
	errMarker       = errors.New("it has an unknown marker")
	errFrame        = errors.New("its frame header is missing, repeated or not valid")
	errScan         = errors.New("a scan header is not valid")
	errNoData       = errors.New("a colour component has no data")
	errQuantization = errors.New("a quantization table is missing or not valid")
	errHuffman      = errors.New("a Huffman table is missing or not valid")
	errInterval     = errors.New("its restart interval is not valid")
	errRestart      = errors.New("a restart marker is missing")
	errCode         = errors.New("its pixels hold a code that is in no Huffman table")
	errTooFewBits   = errors.New("it is too short for the size in its header")
	errProcess      = UnsupportedError("its coding is arithmetic, lossless or hierarchical")
	errPrecision    = UnsupportedError("its samples do not have 8 bits")
	errLateHeight   = UnsupportedError("its header has no height")
	errComponents   = UnsupportedError("it does not have 1, 3 or 4 colour components")
	errFractional   = UnsupportedError("its sampling factors do not divide each other")
	errTooManyScans = UnsupportedError("it has over 256 scans")
)
