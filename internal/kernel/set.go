// Package kernel holds the arithmetic of the CPU executor and of image transforms, for each instruction set.
//
// A kernel is a method of [Set]. It serves any shape: vector code takes the whole vectors, and the plain Go
// that defines the kernel takes the rest, unless it would round otherwise.
// Like indexing, a kernel panics if a slice is too short. None allocates.
//
// The program in _asm generates the assembly. The vector_*.go files connect it to the kernels, for each architecture.
// CI runs the NEON kernels under qemu, and .ci/emulate-avx512 runs those for AVX-512 and VNNI in Bochs.
package kernel

//go:generate go run -C _asm . -out ../kernel_amd64.s -stubs ../kernel_amd64.go -pkg kernel
//go:generate go run -C _asm . -int8 -out ../int8_amd64.s -stubs ../int8_amd64.go -pkg kernel
//go:generate go run -C _asm . -neon ../kernel_arm64.s

import (
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"sync"
)

// A Set is an instruction set. Of two that one machine can run, the greater is the more capable.
type Set uint8

// The instruction sets.
const (
	Portable Set = iota
	NEON         // has vector code for only the GEMMs, Requantize, Transform and Affine; a vector is 2 registers
	AVX2
	AVX512
)

// Lanes is the width, in float32s, of the narrowest vector. Kernels are fastest on multiples of it.
const Lanes = 8

const (
	floatBytes     = 4
	cacheLineBytes = 64
)

var setNames = []string{"portable", "neon", "avx2", "avx512"}

func (s Set) String() string { return setNames[s] }

// narrower returns the next set down among those that a machine with s can run.
func (s Set) narrower() Set {
	if s == AVX512 {
		return AVX2
	}
	return Portable
}

// Offered returns the sets that this machine and build can run, from Portable to the widest.
func Offered() []Set {
	sets := []Set{Portable}
	for s := widest(); s > Portable; s = s.narrower() {
		sets = slices.Insert(sets, 1, s)
	}
	return sets
}

// Select returns the widest set that the machine offers, that GAGGLE_CPU allows, and that passes a quick check.
// If GAGGLE_CPU is not valid, it returns Portable with the error.
func Select() (Set, error) { return selected() }

var selected = sync.OnceValues(func() (Set, error) {
	return choose(widest(), os.Getenv("GAGGLE_CPU"), Set.check, log.Printf)
})

// choose narrows s to the set that limit names, if any, and then to one that passes the check.
func choose(s Set, limit string, check func(Set) error, warn func(string, ...any)) (Set, error) {
	name := strings.ToLower(strings.TrimSpace(limit))
	if name != "" {
		i := slices.Index(setNames, strings.ReplaceAll(name, "-", ""))
		if i < 0 {
			return Portable, fmt.Errorf("GAGGLE_CPU is %q: expected avx512, avx2, neon or portable", limit)
		}
		for s > Set(i) {
			s = s.narrower()
		}
	}
	return s.checked(check, warn), nil
}

// Checked returns the widest set up to s that passes a check, and warns of each that fails it.
func (s Set) Checked(check func(Set) error) Set { return s.checked(check, log.Printf) }

func (s Set) checked(check func(Set) error, warn func(string, ...any)) Set {
	for ; s > Portable; s = s.narrower() {
		err := check(s)
		if err == nil {
			break
		}
		warn("gaggle: warning: not using %v on this machine: %v", s, err)
	}
	return s
}

// Width returns the number of float32s in one of the set's vectors: 16 for AVX512, and else Lanes.
func (s Set) Width() int { return Lanes << (max(s, AVX2) - AVX2) }

// vectorPart returns how many of n elements fill whole vectors. It is for kernels that have vector code only on amd64,
// so it returns 0 for NEON.
func (s Set) vectorPart(n int) int {
	if s < AVX2 {
		return 0
	}
	return n &^ (s.Width() - 1)
}

// filledBy returns the widest set up to s whose vector n bytes fill, or else Portable. It never returns NEON.
func (s Set) filledBy(n int) Set {
	for s == NEON || (s > NEON && n < floatBytes*s.Width()) {
		s = s.narrower()
	}
	return s
}

// widestDividing returns the widest set up to s whose Width divides n, or else Portable.
func (s Set) widestDividing(n int) Set {
	for s > Portable && n&(s.Width()-1) != 0 {
		s = s.narrower()
	}
	return s
}
