package jpeg

import (
	"bytes"
	"encoding/binary"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

const (
	bufferSize = 8 << 10

	// maxUnitBytes bounds what one unit of a scan reads: a symbol has fewer than 32 bits, and a peek takes 8 bytes.
	maxUnitBytes = maxMCUBlocks*kernel.BlockSize*4 + 8
)

// A reader gives the bits of a scan. It copies them to a buffer without their stuffing, always a whole unit ahead,
// so that reading a symbol needs no test for markers, stuffing or the end.
type reader struct {
	pos   uint   // of the next bit in the buffer
	limit uint   // the last pos at which a unit may begin without a call of fill
	size  uint   // of the data in the buffer, in bytes
	rest  []byte // what has not been copied
	err   error  // damage that was met

	buffer [bufferSize + 16]byte
}

// start begins to read at the start of data, up to its first marker.
func (r *reader) start(data []byte) {
	r.pos, r.size, r.rest, r.err = 0, 0, data, nil
	r.fill()
}

// ready prepares to read a unit, and reports whether the data has lasted so far.
func (r *reader) ready() bool { return r.pos <= r.limit || r.fill() }

func (r *reader) fill() bool {
	if r.pos > 8*r.size {
		r.err = errTruncated
		return false
	}
	r.size = uint(copy(r.buffer[:], r.buffer[r.pos/8:r.size]))
	r.pos %= 8
	if r.unstuff(bufferSize - maxUnitBytes) {
		r.limit = 8 * (r.size - maxUnitBytes)
	} else {
		r.limit = 8 * r.size
		clear(r.buffer[r.size:][:maxUnitBytes])
	}
	return true
}

// unstuff copies data until the buffer holds size bytes. It reports false if a marker or the end comes first.
func (r *reader) unstuff(size uint) bool {
	for r.size < size {
		plain := r.rest[:min(len(r.rest), int(size-r.size))]
		if i := bytes.IndexByte(plain, markerPrefix); i >= 0 {
			plain = plain[:i]
		}
		r.size += uint(copy(r.buffer[r.size:], plain))
		r.rest = r.rest[len(plain):]
		if r.size == size {
			break
		}
		for len(r.rest) > 1 && r.rest[1] == markerPrefix {
			r.rest = r.rest[1:]
		}
		if len(r.rest) < 2 || r.rest[1] != stuffedZero {
			return false
		}
		r.buffer[r.size] = markerPrefix
		r.size++
		r.rest = r.rest[2:]
	}
	return true
}

// peek returns a window: the 48 bits at pos, followed by 16 zeros.
func (r *reader) peek(pos uint) uint64 {
	i := pos / 8 % bufferSize // here and in the other hot loops, such a remainder only spares a check
	return binary.BigEndian.Uint64(r.buffer[i:i+8:i+8]) << (pos % 8) &^ 0xffff
}

// peekAll returns the 64 bits at pos.
func (r *reader) peekAll(pos uint) uint64 { return r.peek(pos) | r.peek(pos+32)>>32 }
