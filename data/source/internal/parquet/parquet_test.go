package parquet

import (
	"bytes"
	"cmp"
	"errors"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/parquet-go/parquet-go/format"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/data/source/internal/parquet/internal/columns"
	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/parquetkit"
	"github.com/gaggle-ml/gaggle/vision"
)

const imageSize = 2000

// write returns the path of a [parquetkit.File] whose row i has the class i%3, and a pixel of the grey level i%256.
func write(t *testing.T, groups, rows int, edit func(*format.FileMetaData)) string {
	var all [][]parquetkit.Row
	for group := range groups {
		all = append(all, nil)
		for i := group * rows; i < (group+1)*rows; i++ {
			all[group] = append(all[group], parquetkit.Row{Image: pixels()[i%256], Label: i % 3})
		}
	}
	return WriteFile(filepath.Join(t.TempDir(), "rows.parquet"), parquetkit.File(all, edit))
}

// pixels has a padded image of each grey level.
var pixels = sync.OnceValue(func() (files [256][]byte) {
	encoder := png.Encoder{CompressionLevel: png.NoCompression}
	for level := range files {
		var file bytes.Buffer
		OK(encoder.Encode(&file, &image.Gray{Pix: []byte{byte(level)}, Stride: 1, Rect: image.Rect(0, 0, 1, 1)}))
		files[level] = append(file.Bytes(), make([]byte, imageSize-file.Len())...)
	}
	return files
})

func open(t *testing.T, c Config, files ...string) *Dataset {
	c.CacheDir = cmp.Or(c.CacheDir, t.TempDir())
	d := Must(Open(t.Context(), files, c))
	t.Cleanup(func() { OK(d.Close()) })
	return d
}

// unpackIntoCache makes the row groups of tests count as large.
func unpackIntoCache(t *testing.T) {
	usual := maxInMemory
	maxInMemory = 4 * imageSize
	t.Cleanup(func() { maxInMemory = usual })
}

type countingReader struct {
	io.ReaderAt
	total *atomic.Int64
}

func (r countingReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.ReaderAt.ReadAt(p, offset)
	r.total.Add(int64(n))
	return n, err
}

// countReads adds to total the bytes that are read from a dataset's files from now on.
func countReads(d *Dataset, total *atomic.Int64) {
	for _, f := range d.files {
		f.File = Must(columns.Open(countingReader{f.stored, total}, f.stored.Size))
	}
}

// epoch reads a rank's share of an epoch of some rows, and checks each.
func epoch(t *testing.T, d *Dataset, rows []int, l data.Loader) (seen int) {
	l.Dataset = data.Subset(d, rows)
	l.Preprocess = vision.Preprocess{Crop: 1, Mean: []float64{0}, Std: []float64{1}}
	for b, err := range l.Epoch(t.Context(), 0) {
		OK(err)
		for i, sample := range b.Samples {
			row := rows[sample]
			if level := int(b.Input[i]*255 + 0.5); level != row%256 || b.Labels[i] != row%3 {
				t.Fatalf("row %d has the level %d and the class %d", row, level, b.Labels[i])
			}
		}
		seen += len(b.Samples)
	}
	return seen
}

func rowsWhere(d *Dataset, keep func(int) bool) (rows []int) {
	for row := range d.Len() {
		if keep(row) {
			rows = append(rows, row)
		}
	}
	return rows
}

func every(int) bool { return true }

func TestAnEpochReadsEachRowGroupAboutOnce(t *testing.T) {
	for name, c := range map[string]struct {
		groups, rows, ranks int
		cached              bool
		keep                func(int) bool
		loader              data.Loader
		most                float64 // of the file's bytes
	}{
		// There are more row groups, and in two cases more lanes, than are kept without a hint.
		"shuffled":   {300, 10, 1, false, every, data.Loader{Workers: 4}, 1.1},
		"many lanes": {600, 5, 1, false, every, data.Loader{Workers: 4, BatchSize: 200, Lanes: 100}, 1.2},
		"ranks":      {300, 10, 4, false, every, data.Loader{Workers: 2}, 1.1},
		"subset":     {300, 10, 1, false, func(row int) bool { return !data.IsValidation(row) }, data.Loader{}, 1.1},
		"in order":   {300, 10, 1, false, data.IsValidation, data.Loader{Workers: 4, NoShuffle: true}, 1.05},
		"one group":  {1, 3000, 4, true, every, data.Loader{Workers: 2}, 1.01},
		"large":      {30, 100, 2, true, every, data.Loader{Workers: 2}, 1.01},
	} {
		t.Run(name, func(t *testing.T) {
			if c.cached {
				unpackIntoCache(t)
			}
			path, config := write(t, c.groups, c.rows, nil), Config{CacheDir: t.TempDir()}
			var read atomic.Int64
			var rows []int
			seen := 0
			for rank := range c.ranks {
				d := open(t, config, path)
				countReads(d, &read)
				rows = rowsWhere(d, c.keep)
				c.loader.Rank, c.loader.Ranks = rank, c.ranks
				seen += epoch(t, d, rows, c.loader)
				if kept := len(d.pool.slots); c.groups > 100 && kept > c.groups*2/3 {
					t.Errorf("%d row groups are still unpacked", kept)
				}
			}
			share := float64(read.Load()) / float64(Must(os.Stat(path)).Size())
			t.Logf("read %.3f of the file", share)
			if seen != len(rows) || share > c.most {
				t.Errorf("saw %d of %d rows, and read the file %.2f times", seen, len(rows), share)
			}
		})
	}
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	live := func() int64 {
		runtime.GC()
		runtime.GC() // the second empties each sync.Pool
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		return int64(m.HeapAlloc)
	}
	// peak returns the most memory that a dataset holds at some points of a shuffled epoch.
	peak := func(groups, rows int) (most int64) {
		path := write(t, groups, rows, nil)
		before := live()
		d := open(t, Config{}, path)
		l := data.Loader{Dataset: d, BatchSize: 50}
		l.Preprocess = vision.Preprocess{Crop: 1, Mean: []float64{0}, Std: []float64{1}}
		seen := 0
		for b, err := range l.Epoch(t.Context(), 0) {
			OK(err)
			seen += len(b.Samples)
			if seen%(d.Len()/4) == 0 {
				most = max(most, live()-before)
			}
		}
		return most
	}
	const few, many = 2000, 10000 // rows
	check := func(layout string, small, large int64) {
		t.Logf("%s: %d bytes, and then %d", layout, small, large)
		if large-small > (many-few)*imageSize/8 {
			t.Errorf("%s: memory grew from %d bytes to %d", layout, small, large)
		}
	}
	check("more row groups", peak(few/20, 20), peak(many/20, 20))
	unpackIntoCache(t)
	check("a larger row group", peak(1, few), peak(1, many))
}

func TestLargeRowGroupsTakeTurnsInASmallCache(t *testing.T) {
	unpackIntoCache(t)
	const groupSize = 10 * (imageSize + 50)
	d := open(t, Config{CacheSize: 5 * groupSize}, write(t, 12, 10, nil))
	epoch(t, d, rowsWhere(d, every), data.Loader{BatchSize: 2})
	WantError(t, d.Prefetch([]int{0, 1, 2, 3, 4, 5}, nil), "too small for the row groups")
}

func TestAFalseSizeDoesNotKeepARowGroupInMemory(t *testing.T) {
	unpackIntoCache(t)
	understate := func(f *format.FileMetaData) { f.RowGroups[0].Columns[0].MetaData.TotalUncompressedSize = 1 }
	d := open(t, Config{}, write(t, 1, 10, understate))
	epoch(t, d, rowsWhere(d, every), data.Loader{})
	if d.pool.slots[0].images.cached == nil {
		t.Error("it is in memory")
	}
}

func TestOpeningReadsNoImageAndDamageCostsOneRowGroup(t *testing.T) {
	path := write(t, 3, 4, func(f *format.FileMetaData) { f.RowGroups[1].Columns[0].MetaData.DataPageOffset = 1 << 40 })
	d := open(t, Config{}, path)
	if d.Len() != 12 || d.Class(5) != 2 {
		t.Fatalf("found %d rows", d.Len())
	}
	err := d.Read(t.Context(), 5, new(data.Example))
	WantError(t, err, path+"#5", `column "image" of row group 1`)
	if !errors.Is(err, data.ErrDamaged) {
		t.Error("it cannot be skipped")
	}
	if seen := epoch(t, d, rowsWhere(d, every), data.Loader{MaxSkips: 4}); seen != 8 {
		t.Errorf("saw %d rows", seen)
	}
}

func TestDigestsAreThoseOfTheImagesAndAreCached(t *testing.T) {
	t.Setenv("GAGGLE_CACHE", t.TempDir())
	path := write(t, 100, 3, nil)
	Eventually(t, "the file has a stamp", func() bool { return digestcache.StampOf("", path) != digestcache.Stamp{} })
	for _, most := range []int64{Must(os.Stat(path)).Size() * 11 / 10, 0} {
		d := open(t, Config{}, path)
		var read atomic.Int64
		countReads(d, &read)
		read.Store(0)
		for row, digest := range Must(d.Digests(t.Context(), nil)) {
			if digest != imagefile.Digest(pixels()[row%256]) {
				t.Fatalf("row %d has another digest", row)
			}
		}
		if read.Load() > most {
			t.Errorf("read %d bytes, expected at most %d", read.Load(), most)
		}
	}
}

func TestFilesOfPyarrowByPathAndURL(t *testing.T) {
	server := httptest.NewServer(http.FileServer(http.Dir("testdata")))
	defer server.Close()
	for _, top := range []string{"testdata", server.URL} {
		var files []string
		for _, path := range fixtures {
			files = append(files, top+"/"+filepath.Base(path))
		}
		d := open(t, Config{}, files...)
		if !slices.Equal(d.Labels(), []string{"red", "green", "blue"}) || d.Len() != 24 || d.Path(11) != "none/5" {
			t.Fatalf("found %d rows of %q, such as %s", d.Len(), d.Labels(), d.Path(11))
		}
		for row := range d.Len() {
			var e data.Example
			OK(d.Read(t.Context(), row, &e))
			if want := []int{0, 1, 2, 2, 1, 0}[row%6]; e.Label != want || e.Image.Pix[want] < 160 {
				t.Errorf("row %d has the class %d and the pixels %v", row, e.Label, e.Image.Pix)
			}
		}
	}
}

func TestColumnsThatCannotServeAreRefused(t *testing.T) {
	named, numbered := fixtures[0], write(t, 1, 1, nil)
	WantError(t, Err(Open(t.Context(), []string{named}, Config{Image: "photo"})), named, `no column "photo"`, "image")
	WantError(t, Err(Open(t.Context(), []string{named}, Config{Label: "tags"})), named, `no column "tags"`, "label")
	WantError(t, Err(Open(t.Context(), []string{named, numbered}, Config{})), named, numbered, "cannot be matched")
	floats := write(t, 1, 1, func(m *format.FileMetaData) {
		for i := range m.Schema {
			if m.Schema[i].Name == "label" {
				m.Schema[i].Type.V = format.Double
			}
		}
	})
	WantError(t, Err(Open(t.Context(), []string{floats}, Config{})), floats, `"label" has labels of another type`)
}
