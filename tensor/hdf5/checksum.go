package hdf5

import (
	"encoding/binary"
	"math/bits"
)

// checksumSize is the size of both checksums: lookup3 for metadata, and Fletcher-32 for chunks.
const checksumSize = 4

// checksumHolds reports whether a block of metadata ends with the checksum of its other bytes.
func checksumHolds(b []byte) bool {
	n := len(b) - checksumSize
	return lookup3(b[:n]) == binary.LittleEndian.Uint32(b[n:])
}

// lookup3 is Bob Jenkins's hash of that name, with a seed of zero. It adds 12 bytes at a time to a state of three
// words, padding the last of them with zeros. The last addition is followed by the rounds that Jenkins calls "final",
// and every other by those of "mix".
func lookup3(b []byte) uint32 {
	initial := 0xdeadbeef + uint32(len(b))
	state := [3]uint32{initial, initial, initial}
	for len(b) > 0 {
		var words [12]byte
		n := copy(words[:], b)
		b = b[n:]
		for i := range state {
			state[i] += binary.LittleEndian.Uint32(words[4*i:])
		}

		if len(b) > 0 { // mix
			for i, rotation := range [...]int{4, 6, 8, 16, 19, 4} {
				x, y, z := i%3, (i+1)%3, (i+2)%3
				state[x] = (state[x] - state[z]) ^ bits.RotateLeft32(state[z], rotation)
				state[z] += state[y]
			}
		} else { // final
			for i, rotation := range [...]int{14, 11, 25, 16, 4, 14, 24} {
				x, y := (i+2)%3, (i+1)%3
				state[x] = (state[x] ^ state[y]) - bits.RotateLeft32(state[y], rotation)
			}
		}
	}
	return state[2]
}

// fletcher32 is the Fletcher checksum of b as big-endian 16-bit words. An odd last byte is padded with a zero.
func fletcher32(b []byte) uint32 {
	const runSize = 1 << 16 // the bytes between reductions; it is even, and too few for a sum to overflow
	var sum1, sum2 uint64
	for len(b) > 0 {
		run := b[:min(len(b), runSize)]
		b = b[len(run):]
		for ; len(run) >= 2; run = run[2:] {
			sum1 += uint64(binary.BigEndian.Uint16(run))
			sum2 += sum1
		}
		if len(run) == 1 {
			sum1 += uint64(run[0]) << 8
			sum2 += sum1
		}
		sum1 = onesComplement16(sum1)
		sum2 = onesComplement16(sum2)
	}
	return uint32(sum2<<16 | sum1)
}

// onesComplement16 reduces a sum to 16 bits as ones' complement addition does: modulo 65535, except that a positive
// multiple of 65535 gives 65535 rather than 0.
func onesComplement16(sum uint64) uint64 {
	if sum == 0 {
		return 0
	}
	return (sum-1)%65535 + 1
}
