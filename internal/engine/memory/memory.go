// Package memory provides large blocks of memory, and refuses one that the machine could not back.
package memory

import (
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"unsafe"
)

// Large is the size, in bytes, from which a block is checked against the available memory, and mapped outside the heap.
const Large = 8 << 20

// ErrTooLarge matches the errors of this package, and others that [TooLargef] makes.
var ErrTooLarge = errors.New("too large")

type sizeError struct{ error }

func (sizeError) Is(target error) bool { return target == ErrTooLarge }

// TooLargef is like [fmt.Errorf], for an error that matches [ErrTooLarge].
func TooLargef(format string, args ...any) error { return sizeError{fmt.Errorf(format, args...)} }

// CheckLimit returns an error if bytes is over a limit, unless that is 0. The error begins with what, which needs them.
func CheckLimit(what string, bytes, limit int) error {
	if limit > 0 && bytes > limit {
		return TooLargef("%s needs %.3g GB of memory, and the limit is %.3g GB",
			what, gigabytes(bytes), gigabytes(limit))
	}
	return nil
}

// Check returns an error unless so many more bytes fit in memory. The error begins with what, which needs them.
func Check(what string, bytes int) error {
	if bytes < Large {
		return nil
	}
	free, known := available()
	if known && bytes > free {
		return TooLargef("%s needs %.1f GB of memory, and %.1f GB is available",
			what, gigabytes(bytes), gigabytes(free))
	}
	return nil
}

// Collect gives the heap's garbage back to the system, unless the bytes that are known to be such are too few to
// repay it. The collector alone would let as much pile up as is in use.
func Collect(bytes int) {
	if bytes > 4*Large {
		debug.FreeOSMemory()
	}
}

func gigabytes(bytes int) float64 { return float64(bytes) / 1e9 }

// A Block is zeroed memory that is aligned to a cache line. A large one lies outside Go's heap. Inside, it would count
// as live data, and the collector would let as much garbage again pile up before it ran.
type Block struct {
	Floats []float32
	free   func()
}

// Map returns a block of n floats. An error begins with what, as in Check.
func Map(what string, n int) (*Block, error) {
	size := 4 * n
	if err := Check(what, size); err != nil {
		return nil, err
	}
	if size < Large || !canMap {
		return &Block{Floats: aligned(n), free: func() {}}, nil
	}

	bytes, unmap, err := mmap(size)
	if err != nil {
		return nil, TooLargef("%s needs %.1f GB of memory: %w", what, gigabytes(size), err)
	}
	floats := unsafe.Slice((*float32)(unsafe.Pointer(&bytes[0])), n)
	AdviseHugePages(floats)
	noteMapped(size)
	free := func() {
		unmap()
		noteMapped(-size)
	}
	return &Block{Floats: floats, free: sync.OnceFunc(free)}, nil
}

// aligned returns n floats on the heap that begin at a cache line.
func aligned(n int) []float32 {
	const lineFloats = 16
	x := make([]float32, n+lineFloats)
	skip := int(-uintptr(unsafe.Pointer(&x[0])) / 4 % lineFloats)
	return x[skip:][:n]
}

// Bytes returns the block's memory as bytes.
func (b *Block) Bytes() []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(b.Floats))), 4*len(b.Floats))
}

// Free gives the block back. Calling it again does nothing.
func (b *Block) Free() { b.free() }
