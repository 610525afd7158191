package memory

import (
	"slices"
	"testing"
	"unsafe"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestBlocksAreAlignedZeros(t *testing.T) {
	for _, n := range []int{1, 37, Large/4 - 1, Large/4 + 3} {
		b := Must(Map("a test", n))
		if len(b.Floats) != n || uintptr(unsafe.Pointer(&b.Floats[0]))%64 != 0 || slices.Max(b.Floats) != 0 || slices.Min(b.Floats) != 0 {
			t.Errorf("a block of %d is not that many zeros at the start of a cache line", n)
		}
		b.Floats[n-1] = 1
		b.Free()
		b.Free()
	}
}

func TestTooMuchIsRefused(t *testing.T) {
	free, known := available()
	if !known {
		t.Skip("this system does not say how much memory is left")
	}
	if free < Large {
		t.Errorf("only %d bytes seem to be available", free)
	}
	WantError(t, Err(Map("a test", 1e15/4)), "a test needs 1000000.0 GB", "is available")
}
