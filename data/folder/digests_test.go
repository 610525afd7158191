//go:build unix

package folder

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestOnlyFilesThatChangedAreReadAgain(t *testing.T) {
	t.Setenv("GAGGLE_CACHE", t.TempDir())
	dir := t.TempDir()
	write := func(row int, content string) {
		name := fmt.Sprintf("cat/%d.png", row)
		WriteFile(filepath.Join(dir, name), []byte(content))
		Eventually(t, "the clock to tick", func() bool { return digestcache.StampOf(dir, name) != digestcache.Stamp{} })
	}
	check := func(wantRead bool, contents ...string) {
		t.Helper()
		d, read := Must(Open(dir)), make(chan bool, 100)
		d.digests.Files = data.Map(d.Encoded(), func(src, dst *data.Encoded) error {
			read <- true
			dst.File = bytes.Clone(src.File)
			return nil
		})
		for row, digest := range Must(d.Digests(t.Context(), nil)) {
			var f imagefile.ID
			OK(imagefile.CachedIDs(d.Encoded()).Read(t.Context(), row, &f))
			if sum := sha256.Sum256([]byte(contents[row])); digest != [16]byte(sum[:]) || f.Digest != digest {
				t.Errorf("row %d has the digests %x and %x", row, digest, f.Digest)
			}
		}
		if len(read) > 0 != wantRead {
			t.Errorf("with the files %q, reading was %v", contents, !wantRead)
		}
	}
	write(0, "one")
	write(1, "two")
	check(true, "one", "two")
	check(false, "one", "two")
	write(1, "six")
	check(true, "one", "six")
	check(false, "one", "six")
	t.Setenv("GAGGLE_CACHE", filepath.Join(dir, "cat/0.png")) // which is no folder
	check(true, "one", "six")

	d := Must(Open(dir))
	OK(os.Remove(filepath.Join(dir, "cat/0.png")))
	if digest := Must(d.Digests(t.Context(), nil))[0]; digest != [16]byte{} {
		t.Errorf("a file that has gone has the digest %x", digest)
	}
}
