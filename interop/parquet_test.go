package interop

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/data/wds"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// parquetRows is what was written to a file, or the words with which we refuse it.
type parquetRows struct {
	Digests, Labels []string
	Classes         []int
	Refusal         string
}

func TestParquetOfPyarrowAndDatasets(t *testing.T) {
	dir := t.TempDir()
	var files map[string]parquetRows
	python(t, "torch", "parquet_files.py", nil, &files, dir)
	for name, want := range files {
		t.Run(name, func(t *testing.T) { matchParquet(t, filepath.Join(dir, name), want) })
	}

	for _, step := range [][2]string{
		{"train --data repository --val repository --epochs 15 --out m", "train.* 150 .*(?s:.*)accuracy 1.0000"},
		{"eval m --data repository", "test.* 30 .*(?s:.*)accuracy 1.0000"},
		{"eval m --data repository/data/train-0000{0..1}-of-00002.parquet", "trained on(?s:.*)accuracy 1.0000"},
		{"tune --smoke-test --model-dir r --data repository", "is live"},
		{"data ls repository --limit 1", "train-00000-of-00002/0 .*png"},
		{"data get repository train-00001-of-00002/59.png -o -", "PNG"},
		{"data check repository", "0 problems"},
		{"data pack repository -o shards", "Packed 150"},
		{"eval m --data shards", "accuracy 1.0000"},
	} {
		cmd := bounded(t, gaggle(), strings.Fields(step[0])...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil || !regexp.MustCompile(step[1]).Match(out) {
			t.Errorf("%s gave %v and %s, want %q", step[0], err, out, step[1])
		}
	}
}

func matchParquet(t *testing.T, path string, want parquetRows) {
	d, err := source.Open(t.Context(), path, source.Config{Shards: wds.Config{CacheDir: t.TempDir()}})
	if want.Refusal != "" {
		WantError(t, err, path, want.Refusal)
		return
	}
	OK(err)
	defer func() { _ = d.Close() }()
	if d.Len() != len(want.Classes) || !slices.Equal(d.Labels(), want.Labels) {
		t.Fatalf("found %d rows of %q", d.Len(), d.Labels())
	}
	var got data.Encoded
	for row := range d.Len() {
		OK(d.Encoded().Read(t.Context(), row, &got))
		if fmt.Sprintf("%x", sha256.Sum256(got.File)) != want.Digests[row] || got.Label != want.Classes[row] {
			t.Fatalf("row %d has %d bytes and the class %d", row, len(got.File), got.Label)
		}
	}
}
