//go:build unix

package kernel

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// guarded copies x to memory that begins or ends at a page which faults when touched.
func guarded[T any](t *rapid.T, x []T) []T {
	if x == nil {
		return nil
	}
	page, size := os.Getpagesize(), len(x)*int(unsafe.Sizeof(x[0]))
	room := (size + page - 1) / page * page
	mem, err := unix.Mmap(-1, 0, room+2*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(mem) })
	if room > 0 {
		if err := unix.Mprotect(mem[page:page+room], unix.PROT_READ|unix.PROT_WRITE); err != nil {
			t.Fatal(err)
		}
	}
	start := page
	if rapid.Bool().Draw(t, "guard at the end") {
		start += room - size
	}
	return append(unsafe.Slice((*T)(unsafe.Pointer(&mem[start])), len(x))[:0], x...)
}
