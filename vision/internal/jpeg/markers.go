package jpeg

import (
	"bytes"
	"encoding/binary"
)

// A marker is markerPrefix and one of these codes, as T.81 names them.
const (
	markerPrefix = 0xff // more of them may come first, as fill
	stuffedZero  = 0x00 // no marker: the prefix was a byte of entropy-coded data

	markerTEM   = 0x01
	markerSOF0  = 0xc0 // start of frame: baseline. No lower code begins a segment.
	markerSOF1  = 0xc1 // extended sequential
	markerSOF2  = 0xc2 // progressive
	markerDHT   = 0xc4 // Huffman tables
	markerDAC   = 0xcc // arithmetic conditioning
	markerSOF15 = 0xcf // the last of the other kinds of frame
	markerRST0  = 0xd0 // the first of eight restart markers, which take turns
	markerRST7  = 0xd7
	markerSOI   = 0xd8 // start of image
	markerEOI   = 0xd9 // end of image
	markerSOS   = 0xda // start of scan
	markerDQT   = 0xdb // quantization tables
	markerDRI   = 0xdd // restart interval
	markerAPP0  = 0xe0 // JFIF's segment
	markerAPP14 = 0xee // Adobe's
)

// cutMarker slices b around its first marker. If there is none, the code is 0 and before is all of b.
func cutMarker(b []byte) (before []byte, code byte, after []byte) {
	for at := 0; ; {
		i := bytes.IndexByte(b[at:], markerPrefix)
		if i < 0 {
			return b, 0, nil
		}
		start := at + i
		at = start + 1
		for at < len(b) && b[at] == markerPrefix {
			at++
		}
		if at < len(b) && b[at] != stuffedZero {
			return b[:start], b[at], b[at+1:]
		}
	}
}

func isRestart(code byte) bool { return markerRST0 <= code && code <= markerRST7 }

// nextSegment passes over junk and lone markers to the first segment in b, and returns its code, its content and
// what follows. The end of the image counts as an empty segment.
func nextSegment(b []byte) (code byte, content, rest []byte, err error) {
	const lengthSize = 2 // a segment's length counts these bytes too
	for {
		_, code, b = cutMarker(b)
		switch {
		case code == markerEOI:
			return code, nil, b, nil
		case code == markerTEM || code == markerSOI || isRestart(code):
			continue
		case len(b) < lengthSize:
			return 0, nil, nil, errTruncated
		case code < markerSOF0:
			return 0, nil, nil, errMarker
		}
		end := max(uint16At(b), lengthSize)
		if end > len(b) {
			return 0, nil, nil, errTruncated
		}
		return code, b[lengthSize:end], b[end:], nil
	}
}

func uint16At(b []byte) int { return int(binary.BigEndian.Uint16(b)) }

func nibbles(b byte) (high, low int) { return int(b >> 4), int(b & 15) }
