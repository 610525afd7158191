package parquet

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go/format"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/parquetkit"
)

// fixtures are written by interop/testdata/parquet_files.py.
var fixtures = Must(filepath.Glob("testdata/*.parquet"))

// readAll reads a file's first rows, and returns the first error.
func readAll(ctx context.Context, path string) error {
	d, err := Open(ctx, []string{path}, Config{CacheDir: filepath.Dir(path), CacheSize: 1 << 20})
	if err != nil {
		return err
	}
	defer func() { OK(d.Close()) }()
	for row := range min(d.Len(), 20) {
		err = cmp.Or(err, d.Encoded().Read(ctx, row, new(data.Encoded)))
	}
	return err
}

// checkHarmless fails unless content is read or refused by name, in little memory.
func checkHarmless(t *testing.T, dir string, content []byte) error {
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	path := WriteFile(filepath.Join(dir, "damaged.parquet"), content)
	before := allocated()
	err := readAll(t.Context(), path)
	if n := allocated() - before; n > 300<<20 {
		t.Fatalf("reading allocates %d bytes", n)
	}
	if err != nil && (!strings.Contains(err.Error(), path) || strings.Contains(err.Error(), "\n")) {
		t.Fatalf("the error is not one line that names the file: %v", err)
	}
	return err
}

func TestFalseFootersAreRefused(t *testing.T) {
	edited := func(edit func(*format.FileMetaData)) []byte { return Must(os.ReadFile(write(t, 1, 2, edit))) }
	whole := edited(nil)
	for want, content := range map[string][]byte{
		"not a Parquet file": []byte("version https://git-lfs.github.com/spec/v1"),
		"cut short":          whole[:len(whole)-1],
		"encrypted":          []byte("PARE\x00\x00\x00\x00PARE"),
		"footer claims":      []byte("PAR1\xff\xff\xff\x7fPAR1"),
		"nested too deeply":  parquetkit.AppendFooter([]byte("PAR1"), bytes.Repeat([]byte{0xfc}, 1<<20)),
		"list of":            parquetkit.AppendFooter([]byte("PAR1"), []byte("\x29\xfc\xff\xff\xff\x7f")),
		"claims 1073741824":  edited(func(f *format.FileMetaData) { f.RowGroups[0].NumRows = 1 << 30 }),
		"ends early":         edited(func(f *format.FileMetaData) { f.RowGroups[0].NumRows++ }),
		"a page claims 2":    edited(func(f *format.FileMetaData) { f.RowGroups[0].NumRows-- }),
		"schema is damaged":  edited(func(f *format.FileMetaData) { f.Schema[0].NumChildren.V = 1 << 30 }),
		"has 1 columns":      edited(func(f *format.FileMetaData) { f.RowGroups[0].Columns = f.RowGroups[0].Columns[:1] }),
	} {
		WantError(t, checkHarmless(t, t.TempDir(), content), want)
	}
}

func TestAPagesChecksumIsVerified(t *testing.T) {
	content := Must(os.ReadFile("testdata/zstd.parquet"))
	content[bytes.Index(content, []byte("IDAT"))] ^= 1
	err := checkHarmless(t, t.TempDir(), content)
	if WantError(t, err, "fails its checksum"); !errors.Is(err, data.ErrDamaged) {
		t.Error("it cannot be skipped")
	}
}

func TestChangedBytesAreHarmless(t *testing.T) {
	r, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	for i := range 600 {
		content := Must(os.ReadFile(fixtures[i%len(fixtures)]))
		content[r.IntN(len(content))] = byte(r.Uint32())
		_ = checkHarmless(t, dir, content)
	}
}

func FuzzFile(f *testing.F) {
	for _, path := range fixtures {
		f.Add(Must(os.ReadFile(path)))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content []byte) { _ = checkHarmless(t, dir, content) })
}
