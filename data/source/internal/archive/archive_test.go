package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strconv"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// tarOf returns a tar in which each regular file holds its own name.
func tarOf(headers ...tar.Header) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, h := range headers {
		if h.Linkname == "" {
			h.Size = int64(len(h.Name))
		}
		OK(w.WriteHeader(&h))
		Must(io.WriteString(w, h.Name[:h.Size]))
	}
	OK(w.Close())
	return b.Bytes()
}

// zipOf returns a zip of one file, whose header is written as it is.
func zipOf(h zip.FileHeader) []byte {
	var b bytes.Buffer
	w := zip.NewWriter(&b)
	Must(io.WriteString(Must(w.CreateRaw(&h)), "four"))
	OK(w.Close())
	return b.Bytes()
}

func open(file []byte) (*FS, error) {
	r := io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))
	if bytes.HasPrefix(file, []byte("PK")) {
		return OpenZip(r, "pets", digestcache.Stamp{})
	}
	return OpenTar(r, "pets", digestcache.Stamp{})
}

func TestATarReadsAsItUnpacks(t *testing.T) {
	long := "caf\xe9/" + strings.Repeat("x", 200)
	f := Must(open(tarOf(
		tar.Header{Name: "a/1"}, tar.Header{Name: long}, tar.Header{Name: "/a/1"},
		tar.Header{Name: "./a/2", Typeflag: tar.TypeLink, Linkname: long},
		tar.Header{Name: ".git/link", Typeflag: tar.TypeSymlink, Linkname: "x"},
	)))
	for name, want := range map[string]string{"a/1": "/a/1", "a/2": long, long: long} {
		if got := Must(fs.ReadFile(f, name)); string(got) != want {
			t.Errorf("%q holds %q", name, got)
		}
	}
}

func TestWhatCannotBeReadSaysWhy(t *testing.T) {
	two := tarOf(tar.Header{Name: "a/1"}, tar.Header{Name: "a/2"})
	bomb := zip.FileHeader{Name: "a", CompressedSize64: 4, UncompressedSize64: 1 << 40}
	link := zip.FileHeader{Name: "a"}
	link.SetMode(fs.ModeSymlink)
	for want, file := range map[string][]byte{
		`truncated, in or after "a/1"`: two[:2*blockSize],
		`truncated, in or after "a/2"`: two[:3*blockSize+1],
		"with tar -h":                  tarOf(tar.Header{Name: "a", Typeflag: tar.TypeSymlink, Linkname: "b"}),
		"no earlier file":              tarOf(tar.Header{Name: "a", Typeflag: tar.TypeLink, Linkname: "b"}),
		"outside the archive":          tarOf(tar.Header{Name: "a/../../1"}),
		"both a file and a folder":     tarOf(tar.Header{Name: "a"}, tar.Header{Name: "a/1"}),
		"may be truncated":             zipOf(zip.FileHeader{Name: "a"})[:40],
		"is encrypted":                 zipOf(zip.FileHeader{Name: "a", Flags: encrypted}),
		"is a symbolic link":           zipOf(link),
		"method 14":                    zipOf(zip.FileHeader{Name: "a", Method: 14}),
		"zip bomb":                     zipOf(bomb),
		"more bytes than it has":       zipOf(zip.FileHeader{Name: "a", CompressedSize64: 1 << 20}),
	} {
		WantError(t, Err(open(file)), want)
	}

	f := Must(open(zipOf(zip.FileHeader{Name: `a\1`, CompressedSize64: 4, UncompressedSize64: 4, CRC32: 1})))
	_, err := fs.ReadFile(f, "a/1")
	if WantError(t, err, "pets/a/1", "checksum"); !errors.Is(err, data.ErrDamaged) {
		t.Error("a file with a wrong checksum is not marked as damaged")
	}
}

func TestShardsAreNotFolders(t *testing.T) {
	var many strings.Builder
	for i := range sniffKeys + 1 {
		many.WriteString(strconv.Itoa(i) + ".png ")
	}
	for names, want := range map[string]bool{
		"./cat/1.png ./cat/._1.png ./dog/1.png":       true,
		"README cat/cat.1.jpg cat/cat.2.jpg":          true,
		"cat/1.png cat/1.txt cat/2.png cat/3.png":     true,
		"cat/1.png cat/1.cls dog/1.cls dog/1.png":     false,
		"cat/1.jpg cat/1.json dog/1.jpg dog/1.json":   false,
		"a/1.jpg a/1.seg.png a/2.jpg a/2.seg.png":     false,
		"a/1.cam0.jpg a/1.cls a/2.cam0.jpg a/2.cls":   false,
		"./1.png ./2.png __MACOSX/1.png notes/1.json": false,
		"./1.png ./2.png ./metadata.csv":              true,
		"1.png 1.cls 2.png 2.cls metadata.csv":        false,
		"1.png 1.csv 2.png 2.csv":                     false,
		many.String() + "metadata.jsonl":              true,
		many.String():                                 false,
	} {
		var headers []tar.Header
		for name := range strings.FieldsSeq(names) {
			headers = append(headers, tar.Header{Name: name})
		}
		if HoldsFolders(bytes.NewReader(tarOf(headers...))) != want {
			t.Errorf("for %.80s, it is not %v", names, want)
		}
	}
}

func FuzzArchive(f *testing.F) {
	f.Add(tarOf(tar.Header{Name: "a/1.png"}, tar.Header{Name: "b", Typeflag: tar.TypeLink, Linkname: "a/1.png"}))
	f.Add(zipOf(zip.FileHeader{Name: "a/1.png", CompressedSize64: 4, UncompressedSize64: 4}))
	f.Fuzz(func(t *testing.T, file []byte) {
		HoldsFolders(bytes.NewReader(file))
		archive, err := open(file)
		if err != nil {
			return
		}
		OK(fs.WalkDir(archive, ".", func(name string, e fs.DirEntry, err error) error {
			if err != nil || e.IsDir() || isHidden(name) {
				return err
			}
			content, err := fs.ReadFile(archive, name)
			if size := Must(e.Info()).Size(); err == nil && int64(len(content)) != size {
				t.Errorf("%q has %d bytes, not %d", name, len(content), size)
			}
			return nil
		}))
	})
}
