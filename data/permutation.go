package data

import (
	"math/bits"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

// A permutation of 0 … n-1 is computed at each position, so it takes no memory and can start anywhere.
// It is a Feistel network on the next even number of bits, applied until the result falls below n.
type permutation struct {
	n, key uint64
	half   int // the bits in each half of the network
}

func newPermutation(n int, key uint64) permutation {
	// On very few bits, a Feistel network favours some permutations.
	half := max(3, (bits.Len(uint(n-1))+1)/2)
	return permutation{n: uint64(n), key: key, half: half}
}

// at returns the element at a position.
func (p permutation) at(position int) int {
	const rounds = 6
	mask := uint64(1)<<p.half - 1
	x := uint64(position)
	for {
		left, right := x>>p.half, x&mask
		for round := range uint64(rounds) {
			left, right = right, left^mix.Hash(p.key^(round<<56|right))&mask
		}
		x = left<<p.half | right
		if x < p.n {
			return int(x)
		}
	}
}
