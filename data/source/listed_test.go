package source

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/sync/errgroup"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/testkit"
)

// tree returns files by name. One with "=" holds the text after it, and each other an image of its own.
func tree(names ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for i, name := range names {
		name, text, isText := strings.Cut(name, "=")
		files[name] = &fstest.MapFile{Data: []byte(text)}
		if !isText {
			files[name].Data = testkit.Stripes(0).PNG(i)
		}
	}
	return files
}

func writeTree(t *testing.T, files fs.FS) string {
	dir := t.TempDir()
	testkit.OK(os.CopyFS(dir, files))
	return dir
}

// pack returns a tar and a zip of some files, with a prefix to their names, and in no order.
func pack(files fstest.MapFS, prefix string) (tarred, zipped []byte) {
	var a, b bytes.Buffer
	tarWriter, zipWriter := tar.NewWriter(&a), zip.NewWriter(&b)
	for name, file := range files {
		testkit.OK(tarWriter.WriteHeader(&tar.Header{Name: prefix + name, Size: int64(len(file.Data))}))
		testkit.Must(tarWriter.Write(file.Data))
		testkit.Must(testkit.Must(zipWriter.Create(prefix + name)).Write(file.Data))
	}
	testkit.OK(tarWriter.Close())
	testkit.OK(zipWriter.Close())
	return a.Bytes(), b.Bytes()
}

// contents opens a dataset, reads its samples all at once, and returns all that a model's weights depend on.
func contents(t *testing.T, spec string, c Config) (Kind, string) {
	t.Helper()
	d := testkit.Must(Open(t.Context(), spec, c))
	defer func() { testkit.OK(d.Close()) }()
	examples := make([]data.Example, d.Len())
	var group errgroup.Group
	for row := range examples {
		group.Go(func() error { return d.Read(t.Context(), row, &examples[row]) })
	}
	testkit.OK(group.Wait())
	digests := testkit.Must(d.Listing().Digests(t.Context(), nil))
	return d.Kind(), fmt.Sprint(d.Split(), d.Labels(), testkit.Must(d.Digest(t.Context(), d.Len())), digests, examples)
}

func TestAnArchiveReadsAsItsFolder(t *testing.T) {
	t.Setenv("GAGGLE_CACHE", t.TempDir())
	served := t.TempDir()
	server := httptest.NewServer(http.FileServer(http.Dir(served)))
	defer server.Close()
	for _, files := range []fstest.MapFS{
		tree("cat/a/1.png", "cat/a.png", "cat/a-1.png", "cat/bare", "cat-2/1.png", "cat/._a.png", "__MACOSX/cat/1.png"),
		tree("cat/1.png", "cat/2.png", "README=hello"),
		tree("train/cat/1.png", "train/dog/1.png", "val/dog/2.png", "val/cat/2.png", "notes/todo.txt=more"),
		tree("images/1.png", "images/2.png", "metadata.csv=file,label\nimages/2.png,cat\nimages/1.png,dog"),
		tree("1.png", "2.png", "metadata.csv=file,label\n2.png,cat\n1.png,dog"),
		tree("seg_train/seg_train/cat/1.png", "seg_test/seg_test/cat/2.png", "seg_test/seg_test/dog/3.png"),
		tree("train/train/1.png", "test/train/2.png"),
	} {
		c := Config{Test: true}
		_, want := contents(t, writeTree(t, files), c)
		for _, prefix := range []string{"", "./", "home/pets/"} {
			tarred, zipped := pack(files, prefix)
			dir := testkit.Must(os.MkdirTemp(served, ""))
			for name, file := range map[string][]byte{"a.tar": tarred, "a.tgz": testkit.Gzip(tarred), "a.zip": zipped} {
				url := fmt.Sprintf("%s/%s/%s?key=1", server.URL, filepath.Base(dir), name)
				for _, spec := range []string{testkit.WriteFile(filepath.Join(dir, name), file), url} {
					if kind, got := contents(t, spec, c); kind != Archive || got != want {
						t.Errorf("%s under %q is %v: %.200s, not %.200s", spec, prefix, kind, got, want)
					}
				}
			}
		}
	}
}

func TestATableReadsAsAFolderInAnyOrder(t *testing.T) {
	t.Setenv("GAGGLE_CACHE", t.TempDir())
	dir := writeTree(t, tree("2/a/1.png", "2/a.png", "10/b.png",
		"a.tsv=file\tlabel\n10/b.png\t10\n2/a.png\t2\n2/a/1.png\t2",
		"b.csv=file,label\n2/a.png,2.0\n2\\a\\1.png,2.0\n10/b.png,10.0",
		"c.csv=file,label\n2/a.png,2\n2/a/1.png,10\n10/b.png,10"))
	_, want := contents(t, dir, Config{})
	for name, same := range map[string]bool{"a.tsv": true, "b.csv": true, "c.csv": false} {
		if kind, got := contents(t, filepath.Join(dir, name), Config{}); kind != Table || (got == want) != same {
			t.Errorf("%s is %v: %.200s", name, kind, got)
		}
	}
}

func TestWhichTableOfAFolderIsRead(t *testing.T) {
	const one, two = "=file_name,label\n1.png,cat", "=file_name,label\n1.png,cat\n2.png,dog"
	for want, files := range map[string]fstest.MapFS{
		"table, no splits, 2 samples": tree("1.png", "2.png", "Metadata.CSV"+two, "other.csv"+one),
		"table, split val, 1 sample":  tree("1.png", "2.png", "train.csv"+two, "val.csv"+one, "test.csv=id"),
		"table, split test, 1 sample": tree("train/metadata.csv"+two, "test/1.png", "test/metadata.csv"+one),
		"table, split dev, 1 sample":  tree("1.png", `metadata.jsonl={"file": "1.png", "label": 0, "split": "dev"}`),
		"name one of":                 tree("1.png", "metadata.csv"+one, "metadata.tsv"+one),
		"lists all 2 problems":        tree("1.png", "metadata.csv"+two+"\n1.png,cat"),

		"folder of classes, no splits, 2 samples":              tree("a/1.png", "b/1.png", "metadata.csv=file,size\na,1"),
		"1 sample, 1 class":                                    tree("a/1.png", "metadata.csv=camera,lens\nx,y"),
		"paths start at the table's folder":                    tree("images/1.png", "metadata.csv"+one),
		"not reading train.csv, since folders hold the splits": tree("train/a/1.png", "val/a/1.png", "train.csv"+one),
	} {
		d, err := Open(t.Context(), writeTree(t, files), Config{Test: true})
		if err != nil {
			testkit.WantError(t, err, want)
		} else if got := d.Summary(t.Context()); !strings.Contains(got, want) {
			t.Errorf("got %q, without %q", got, want)
		}
	}
}

func TestFilesThatAreNotReadAreExplained(t *testing.T) {
	const labels = "labels.csv=file,label\nimages/1.png,cat"
	archive := func(name string, files fstest.MapFS) string {
		_, zipped := pack(files, "top/")
		return testkit.WriteFile(filepath.Join(t.TempDir(), name), zipped)
	}
	for spec, want := range map[string]string{
		writeTree(t, tree("1.png", labels)):                              "if labels.csv labels its images",
		writeTree(t, tree("images/1.png", labels)):                       "one class, images: if labels.csv labels",
		archive("a.zip", tree("images/1.png", labels)):                   "rename it metadata.csv",
		archive("a.zip", tree("data/train-0.parquet=")):                  "within an archive are not read",
		writeTree(t, tree("dataset_dict.json=", "train/0.arrow=")):       "to_parquet",
		filepath.Join(writeTree(t, tree("a.tar.xz=packed")), "a.tar.xz"): "xz, 7z and RAR are not read",
	} {
		var said string
		d, err := Open(t.Context(), spec, Config{Notice: func(text string) { said += text }})
		if err != nil {
			said = err.Error()
		} else {
			testkit.OK(d.Close())
		}
		if !strings.Contains(said, want) {
			t.Errorf("%s gave %q, without %q", spec, said, want)
		}
	}
}

func TestCheckListsEveryUnsoundRowAndMember(t *testing.T) {
	files := tree("a/1.png", "a/2.png", "a/torn.png=",
		"metadata.csv=file,label\na/1.png,cat\n\nx,cat\na/2.png,\na/torn.png,dog")
	tarred, _ := pack(files, "")
	for _, spec := range []string{writeTree(t, files), testkit.WriteFile(filepath.Join(t.TempDir(), "a.tar"), tarred)} {
		var got []string
		testkit.Must(Check(t.Context(), spec, Config{}, func(_ string, p wds.Problem) { got = append(got, p.Member) }))
		if !slices.Equal(got, []string{"line 4", "line 5", "a/torn.png"}) {
			t.Errorf("%s has problems in %q", spec, got)
		}
	}
}
