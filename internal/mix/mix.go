// Package mix derives independent random numbers from keys, so that randomness needs no shared state.
// Stored models depend on these functions for their validation split: they must never change.
package mix

import (
	"hash/fnv"
	"math/rand/v2"
)

// Hash is the output function of SplitMix64, applied to x.
func Hash(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Key derives a seed from another and a number. Unlike with seed+n, neighbouring seeds share no keys.
func Key(seed, n uint64) uint64 { return Hash(Hash(seed) ^ n) }

// Rand returns a generator that depends on the seed and the name alone.
func Rand(seed uint64, name string) *rand.Rand {
	return rand.New(rand.NewPCG(Hash(seed), Key(seed, fnv1a(name))))
}

// Text is Hash of the 64-bit FNV-1a of text.
func Text(text string) uint64 { return Hash(fnv1a(text)) }

func fnv1a(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64()
}
