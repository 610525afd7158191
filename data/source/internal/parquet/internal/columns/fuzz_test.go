package columns

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func FuzzColumns(f *testing.F) {
	for _, path := range Must(filepath.Glob("../../testdata/*.parquet")) {
		f.Add(Must(os.ReadFile(path)))
	}
	discard := func(r io.Reader, size int64) (int64, error) { return io.CopyN(io.Discard, r, size) }
	f.Fuzz(func(t *testing.T, content []byte) {
		file, err := Open(bytes.NewReader(content), int64(len(content)))
		if err != nil {
			return
		}
		for group := range file.Groups() {
			for _, c := range file.Columns {
				if values, err := file.Read(group, c, discard); err == nil && len(values) != file.Rows(group) {
					t.Fatalf("%s has %d values for %d rows", c.Name, len(values), file.Rows(group))
				}
			}
		}
	})
}
