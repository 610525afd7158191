package hdf5

import (
	"errors"
	"fmt"
	"io"
)

// maxLZFRatio is the most by which LZF can shrink anything: three bytes stand for up to 264.
const maxLZFRatio = 88

// unpackLZF decompresses LZF data, which must hold exactly size bytes.
//
// Each item begins with a byte. If its top three bits are 0, the other five count the literal bytes that follow.
// Otherwise they are the length of a copy of earlier output, and the five begin its distance.
func unpackLZF(b []byte, size int) ([]byte, error) {
	const longCopy = 7 // the next byte adds to this length
	out := make([]byte, 0, size)
	for len(b) > 0 && len(out) <= size {
		length, low := int(b[0]>>5), int(b[0]&31)
		b = b[1:]
		if length == 0 {
			if low >= len(b) {
				return nil, io.ErrUnexpectedEOF
			}
			out = append(out, b[:low+1]...)
			b = b[low+1:]
			continue
		}

		if length == longCopy && len(b) > 0 {
			length += int(b[0])
			b = b[1:]
		}
		if len(b) == 0 {
			return nil, io.ErrUnexpectedEOF
		}
		distance := low<<8 + int(b[0]) + 1
		b = b[1:]
		if distance > len(out) {
			return nil, errors.New("a copy begins before the start")
		}
		for range length + 2 { // a copy may overlap its own output
			out = append(out, out[len(out)-distance])
		}
	}
	if len(out) != size {
		return nil, fmt.Errorf("found %d", len(out))
	}
	return out, nil
}
