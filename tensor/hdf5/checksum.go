package hdf5

import (
	"encoding/binary"
	"math/bits"
)

// checksumHolds reports whether the last four bytes of some metadata are the checksum of the others.
func checksumHolds(b []byte) bool {
	n := len(b) - 4
	return lookup3(b[:n]) == binary.LittleEndian.Uint32(b[n:])
}

// lookup3 is Bob Jenkins's hash of that name, with a seed of zero.
func lookup3(b []byte) uint32 {
	seed := 0xdeadbeef + uint32(len(b))
	s := [3]uint32{seed, seed, seed}
	for len(b) > 0 {
		var words [12]byte
		b = b[copy(words[:], b):]
		for i := range s {
			s[i] += binary.LittleEndian.Uint32(words[4*i:])
		}
		if len(b) > 0 {
			for i, turn := range [...]int{4, 6, 8, 16, 19, 4} {
				x, y, z := i%3, (i+1)%3, (i+2)%3
				s[x] = (s[x] - s[z]) ^ bits.RotateLeft32(s[z], turn)
				s[z] += s[y]
			}
			continue
		}
		for i, turn := range [...]int{14, 11, 25, 16, 4, 14, 24} {
			x, y := (i+2)%3, (i+1)%3
			s[x] = (s[x] ^ s[y]) - bits.RotateLeft32(s[y], turn)
		}
	}
	return s[2]
}

// fletcher32 sums big-endian words in ones' complement, so a multiple of 65535 is 65535 rather than 0.
func fletcher32(b []byte) uint32 {
	fold := func(sum uint64) uint64 {
		if sum == 0 {
			return 0
		}
		return (sum-1)%65535 + 1
	}
	var low, high uint64
	for len(b) > 0 {
		run := b[:min(len(b), 1<<16)]
		for b = b[len(run):]; len(run) >= 2; run = run[2:] {
			low += uint64(binary.BigEndian.Uint16(run))
			high += low
		}
		if len(run) == 1 {
			low += uint64(run[0]) << 8
			high += low
		}
		low, high = fold(low), fold(high)
	}
	return uint32(high<<16 | low)
}
