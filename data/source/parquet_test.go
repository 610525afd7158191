package source_test

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gaggle-ml/gaggle/data/source"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestFoldersWithParquetFiles(t *testing.T) {
	sixRows := Must(os.ReadFile("internal/parquet/testdata/snappy.parquet"))
	var shard bytes.Buffer
	w := tar.NewWriter(&shard)
	OK(w.AddFS(fstest.MapFS{"0.cls": {Data: []byte("0")}}))
	OK(w.Close())
	folderOf := func(names string) string {
		dir := t.TempDir()
		for name := range strings.FieldsSeq(names) {
			content := sixRows
			if filepath.Ext(name) == ".tar" {
				content = shard.Bytes()
			}
			WriteFile(filepath.Join(dir, name), content)
		}
		return dir
	}

	for names, want := range map[string][2]int{ // the rows for training and for scoring
		"a.parquet b.parquet .hidden.parquet":                                            {12, 12},
		"data/train-0.parquet data/train-1.parquet data/test-0.parquet assets/logo.png":  {12, 6},
		"default/train/0.parquet default/train/1.parquet default/validation/0.parquet":   {12, 6},
		"train/0.parquet test/0.parquet test/1.parquet README.md":                        {6, 12},
		"train.parquet extra.parquet val.parquet images/cat/1.png images/dog/1.png x.md": {6, 6},
	} {
		dir := folderOf(names)
		for i, test := range []bool{false, true} {
			d := Must(source.Open(t.Context(), dir, source.Config{Test: test}))
			if d.Kind() != source.Parquet || d.Len() != want[i] {
				t.Errorf("%s is %v with %d rows, want %d", names, d.Kind(), d.Len(), want[i])
			}
			OK(d.Close())
		}
	}

	for _, names := range []string{
		"notes.parquet cat/1.png dog/1.png",
		"notes.parquet train/cat/1.png",
		"00000.parquet 00000.tar",
		"train/00000.parquet train/00000.tar",
	} {
		if kind := Must(source.KindOf(folderOf(names))); kind == source.Parquet {
			t.Errorf("%s is taken for Parquet", names)
		}
	}
}
