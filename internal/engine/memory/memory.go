// Package memory provides large blocks of memory, and refuses one that the machine could not back.
package memory

import (
	"fmt"
	"sync"
	"unsafe"
)

// large is the size, in bytes, from which a block is worth asking the system about.
const large = 8 << 20

// Check returns an error unless so many more bytes fit in memory. It names what needs them.
func Check(what string, bytes int) error {
	if bytes < large {
		return nil
	}
	if free, known := available(); known && bytes > free {
		return fmt.Errorf("%s needs %.1f GB of memory, and %.1f GB is available", what, float64(bytes)/1e9, float64(free)/1e9)
	}
	return nil
}

// A Block is zeros that start a cache line. A large one lies outside Go's heap, where it would let as much
// garbage again pile up between collections.
type Block struct {
	Floats []float32
	free   func()
}

// Map returns a block of n floats.
func Map(what string, n int) (*Block, error) {
	const line = 16
	if err := Check(what, 4*n); err != nil {
		return nil, err
	}
	if 4*n < large || !canMap {
		x := make([]float32, n+line)
		return &Block{x[int(-uintptr(unsafe.Pointer(&x[0]))/4%line):][:n], func() {}}, nil
	}
	bytes, unmap, err := mapped(4 * n)
	if err != nil {
		return nil, fmt.Errorf("%s needs %.1f GB of memory: %w", what, float64(4*n)/1e9, err)
	}
	b := &Block{unsafe.Slice((*float32)(unsafe.Pointer(&bytes[0])), n), sync.OnceFunc(unmap)}
	Enlarge(b.Floats)
	return b, nil
}

// Free gives the block back. Calling it again does nothing.
func (b *Block) Free() { b.free() }
