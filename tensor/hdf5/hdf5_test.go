package hdf5

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
)

// The fixtures come from interop/testdata/hdf5.py. Each key has 12×5 numbers that count up from 0.
var (
	fixtures = []string{"testdata/earliest.h5", "testdata/latest.h5"}
	keys     = []string{"compact", "extensible", "fixed", "group/contiguous", "hard", "implicit", "link", "single", "tree"}
)

func fromBytes(b []byte) (*File, error) { return newFile("file.h5", bytes.NewReader(b), int64(len(b))) }

func checkRows(t *testing.T, a *Array, start, end int) {
	t.Helper()
	var want []int16
	for i := 5 * start; i < 5*end; i++ {
		want = append(want, int16(i))
	}
	rows := Must(a.ReadRows(start, end))
	if got := Must(tensor.Values[int16](rows)); !slices.Equal(got, want) || !slices.Equal(rows.Shape(), []int{end - start, 5}) {
		t.Errorf("%s: rows %d to %d are %v: %v", a.Key(), start, end, rows, got)
	}
}

func TestEveryRangeOfRowsAtOnce(t *testing.T) {
	for _, path := range fixtures {
		f := Must(Open(path))
		f.SetCacheSize(600) // two chunks, so that readers push out each other's
		var listed []string
		var readers sync.WaitGroup
		for _, e := range Must(f.List()) {
			listed = append(listed, e.Key)
			a := Must(f.Array(e.Key))
			for end := range 13 {
				readers.Go(func() {
					for start := range end + 1 {
						checkRows(t, a, start, end)
					}
				})
			}
		}
		readers.Wait()
		if OK(f.Close()); !slices.Equal(listed, keys) {
			t.Errorf("%s lists %q", path, listed)
		}
	}
}

func TestFirstKeyPresent(t *testing.T) {
	f := Must(fromBytes(Must(os.ReadFile(fixtures[0]))))
	if key := Must(f.Array("absent", "group", "fixed/below", "/tree", "fixed")).Key(); key != "tree" {
		t.Errorf("opened %s", key)
	}
	_, err := f.Array("a", "b")
	if WantError(t, err, "file.h5 has no array named a or b", "compact, extensible"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v is not fs.ErrNotExist", err)
	}
}

func TestMistakes(t *testing.T) {
	a := Must(Must(fromBytes(Must(os.ReadFile(fixtures[1])))).Array("fixed"))
	WantError(t, Err(a.ReadRows(-1, 2)), "file.h5: fixed", "no rows -1 to 2 among 12")
	WantError(t, Err(a.ReadRows(3, 2)), "no rows 3 to 2")
	WantError(t, Err(a.ReadRows(0, 13)), "no rows 0 to 13")
	WantError(t, a.ReadRowsInto(make([]byte, 11), 0, 1), "take 10 bytes, but the buffer has 11")
	WantError(t, Err(Open("hdf5_test.go")), "hdf5_test.go: not an HDF5 file")
}

// A meter counts the bytes that are read, and can fail.
type meter struct {
	io.ReaderAt
	bytes int
	err   error
}

func (m *meter) ReadAt(b []byte, at int64) (int, error) {
	if m.bytes += len(b); m.err != nil {
		return 0, m.err
	}
	return m.ReaderAt.ReadAt(b, at)
}

func metered(path, key string) (*Array, *meter) {
	content := Must(os.ReadFile(path))
	m := &meter{ReaderAt: bytes.NewReader(content)}
	a := Must(Must(newFile(path, m, int64(len(content)))).Array(key))
	Must(a.Read()) // the index is now cached, and no chunk is
	m.bytes = 0
	return a, m
}

func TestRowsReadOnlyTheirShare(t *testing.T) {
	for _, path := range fixtures {
		for _, key := range []string{"group/contiguous", "implicit", "fixed", "extensible", "tree"} {
			a, m := metered(path, key)
			checkRows(t, a, 0, 12)
			whole := m.bytes
			for rank := range 3 {
				m.bytes = 0
				if checkRows(t, a, 4*rank, 4*rank+4); m.bytes == 0 || m.bytes > whole*3/8 {
					t.Errorf("%s: %s: a third of the rows took %d bytes of %d", path, key, m.bytes, whole)
				}
			}
			m.bytes = 0
			for row := range 12 {
				checkRows(t, a, row, row+1)
			}
			if m.bytes != whole {
				t.Errorf("%s: %s: a row at a time took %d bytes, and all at once %d", path, key, m.bytes, whole)
			}
		}
	}
}

func TestFailedReadIsNeitherCorruptNorRemembered(t *testing.T) {
	a, m := metered(fixtures[1], "fixed")
	m.err = fs.ErrPermission
	if _, err := a.ReadRows(1, 2); !errors.Is(err, fs.ErrPermission) || errors.Is(err, ErrCorrupt) {
		t.Errorf("got %v", err)
	}
	m.err = nil
	checkRows(t, a, 1, 2)
}
