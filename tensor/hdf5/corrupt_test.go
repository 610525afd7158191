package hdf5

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// A resealer mends the checksums of metadata as it is read, so that damage reaches the code behind them.
type resealer struct{ io.ReaderAt }

func (r resealer) ReadAt(b []byte, at int64) (int, error) {
	n, err := r.ReaderAt.ReadAt(b, at)
	const superblock = 48
	if at == 0 && n >= superblock && b[len(signature)] >= 2 {
		b = b[:superblock]
	} else if n < 12 || !slices.Contains(sealed, string(b[:4])) {
		return n, err
	}
	binary.LittleEndian.PutUint32(b[len(b)-4:], lookup3(b[:len(b)-4]))
	return n, err
}

var sealed = strings.Fields("OHDR OCHK BTHD BTIN BTLF FRHP FHIB FAHD FADB EAHD EAIB EASB EADB")

func resealed(b []byte) (*File, error) {
	return newFile("file.h5", resealer{bytes.NewReader(b)}, int64(len(b)))
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// readSome reads the start of each array, and returns how many it could. No read may fail but by the file's fault.
func readSome(t *testing.T, content []byte) (read int) {
	f, err := resealed(content)
	if err != nil {
		return 0
	}
	sound := func(err error) bool {
		if err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, errors.ErrUnsupported) {
			t.Fatalf("the error is not marked: %v", err)
		}
		return err == nil
	}
	entries, err := f.List()
	sound(err)
	for _, e := range entries {
		a, err := f.Array(e.Key)
		if e.Unsupported != nil || err != nil || a.rowBytes > 1<<10 {
			continue
		}
		var got tensor.Tensor
		if len(a.shape) == 0 {
			got, err = a.Read()
		} else {
			got, err = a.ReadRows(0, min(a.shape[0], 16))
		}
		if sound(err) && got.DType() == a.DType() {
			read++
		}
	}
	return read
}

func TestDamagedBytes(t *testing.T) {
	for _, path := range fixtures {
		content := Must(os.ReadFile(path))
		if n := readSome(t, content); n != len(keys) {
			t.Fatalf("%s: read %d arrays before any damage", path, n)
		}
		for at := 0; at < len(content); at += 3 {
			if !slices.ContainsFunc(content[max(at-8, 0):at+1], func(b byte) bool { return b != 0 }) {
				continue // room to grow
			}
			damaged := slices.Clone(content)
			damaged[at] ^= []byte{0xff, 1, 0x40, 2}[at%4]
			if n := allocated(func() { readSome(t, damaged) }); n > 8<<20 {
				t.Fatalf("%s: with byte %d damaged, reading allocates %d bytes", path, at, n)
			}
		}
	}
}

func TestTruncatedFileIsRefused(t *testing.T) {
	for _, path := range fixtures {
		content := Must(os.ReadFile(path))
		for size := range content {
			_, err := fromBytes(content[:size])
			if WantError(t, err); size >= 96 {
				WantError(t, err, "truncated")
			}
		}
	}
}

func TestChecksumsExposeDamage(t *testing.T) {
	content := Must(os.ReadFile(fixtures[1]))
	damage := func(at int) []byte {
		damaged := slices.Clone(content)
		damaged[at] ^= 1
		return damaged
	}
	WantError(t, Err(fromBytes(damage(20))), "superblock fails its checksum")
	f := Must(fromBytes(content))
	for key, want := range map[string]string{"fixed": "fletcher32", "tree": "does not inflate"} {
		a := Must(f.Array(key))
		WantError(t, Err(Must(fromBytes(damage(int(a.headerAddr)+30))).Array(key)), key, "header", "checksum")
		WantError(t, Err(Must(fromBytes(damage(int(a.addr)+8))).Array(key)), key, "header", "checksum")
		first := Must(a.index(chunkCoords{}))
		a = Must(Must(fromBytes(damage(int(first.addr) + first.size - 1))).Array(key))
		WantError(t, Err(a.Read()), key, want)
		checkRows(t, a, 4, 12)
	}
}

func TestFalseShapeIsRefusedBeforeAllocating(t *testing.T) {
	length := func(n uint64) []byte { return binary.LittleEndian.AppendUint64(nil, n) }
	for _, path := range fixtures {
		content := bytes.ReplaceAll(Must(os.ReadFile(path)), slices.Concat(length(12), length(5)), slices.Concat(length(1<<33), length(5)))
		f := Must(resealed(content))
		for _, key := range []string{"compact", "group/contiguous", "single", "implicit", "fixed", "extensible"} {
			var err error
			n := allocated(func() {
				var a *Array
				if a, err = f.Array(key); err == nil {
					_, err = a.Read()
				}
			})
			if WantError(t, err, key, "corrupt"); n > 64<<20 {
				t.Errorf("%s: %s: the refusal allocates %d bytes", path, key, n)
			}
		}
	}
}

func FuzzFile(f *testing.F) {
	for _, path := range fixtures {
		f.Add(Must(os.ReadFile(path)))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if n := allocated(func() { readSome(t, content) }); n > 64<<20+2*maxDeflateRatio*uint64(len(content)) {
			t.Fatalf("reading allocates %d bytes", n)
		}
	})
}
