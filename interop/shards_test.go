package interop

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data/wds"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor/npy"
)

// readLikeWebdataset checks that each shard has samples, which decode, and are those that webdataset reads.
func readLikeWebdataset(t *testing.T, shards []string) {
	t.Helper()
	urls := slices.Clone(shards)
	for i, path := range urls {
		if strings.HasSuffix(path, ".zst") { // tarfile has no zstd
			urls[i] = "pipe:zstd -dc " + path
		}
	}
	var want [][]wds.Sample
	python(t, "torch", "shards.py", map[string]any{"Shards": urls}, &want, "read")
	for n, path := range shards {
		d := Must(wds.Open(t.Context(), path, wds.Config{CacheDir: t.TempDir()}))
		if d.Len() != len(want[n]) || d.Len() == 0 {
			t.Fatalf("%s has %d samples, and webdataset reads %d", path, d.Len(), len(want[n]))
		}
		for i, theirs := range want[n] {
			var ours wds.Sample
			OK(d.Read(t.Context(), i, &ours))
			if theirs.Shard = path; fmt.Sprint(ours) != fmt.Sprint(theirs) {
				t.Errorf("found %v, and webdataset reads %v", ours, theirs)
			}
			for _, f := range ours.Fields {
				if _, err := f.Decode(); err != nil {
					t.Errorf("%s, %s.%s: %v", path, ours.Key, f.Name, err)
				}
			}
		}
		OK(d.Close())
	}
}

func TestShardsOfOtherWriters(t *testing.T) {
	for _, tool := range []string{"tar", "bsdtar", "zstd"} {
		need(t, Err(exec.LookPath(tool)))
	}
	tree, out := t.TempDir(), t.TempDir()
	short := []string{"22.0/a.CLS", "22.0/a.x.txt", "22.05.bin", "README", strings.Repeat("prefix/", 20) + "b.txt"}
	long := append(slices.Clone(short), "é.txt", strings.Repeat("n", 200)+".cls", strings.Repeat("n", 200)+".txt")
	for i, name := range long {
		WriteFile(filepath.Join(tree, name), fmt.Append(nil, i, strings.Repeat(" ", 511*i)))
	}
	OK(os.Symlink("README", filepath.Join(tree, "link.txt")))
	python(t, "torch", "shards.py", map[string]string{"Tree": tree, "Out": out}, nil, "write")
	for i, command := range []string{
		"tar --format=ustar", "tar --format=pax", "tar --format=gnu", "tar --format=gnu -z", "tar --format=pax --zstd",
		"bsdtar --format=ustar", "bsdtar --format=pax", "bsdtar --format=gnutar", "bsdtar -z", "bsdtar --zstd",
	} {
		path, names := filepath.Join(out, fmt.Sprint(i, ".tar")), long
		if strings.Contains(command, "ustar") {
			names = short
		} else if strings.Contains(command, "zstd") {
			path += ".zst"
		}
		args := slices.Concat(strings.Fields(command), []string{"-cf", path, "-C", tree, "link.txt"}, names)
		output(t, bounded(t, args[0], args[1:]...))
	}
	readLikeWebdataset(t, Must(filepath.Glob(out+"/*")))
}

func TestWebdatasetReadsOurShards(t *testing.T) {
	dir := t.TempDir()
	w := Must(wds.Create(dir, wds.WriterConfig{MaxSamples: 2}))
	for i, key := range []string{"0", "a.b/é", strings.Repeat("long", 60)} {
		OK(w.Write(&wds.Sample{Key: key, Fields: []wds.Field{{Name: "png", Data: Stripes(3).PNG(i)}, {Name: "cls", Data: fmt.Append(nil, i)}}}))
	}
	OK(w.Close())
	readLikeWebdataset(t, Must(filepath.Glob(dir+"/*.tar")))
}

func TestArraysPassToAndFromNumPy(t *testing.T) {
	request := map[string]string{"Out": t.TempDir()}
	python(t, "torch", "shards.py", request, nil, "save")
	for _, path := range Must(filepath.Glob(request["Out"] + "/*.npy")) {
		var again bytes.Buffer
		OK(npy.Write(&again, Must(npy.Decode(Must(os.ReadFile(path))))))
		WriteFile(path+".copy", again.Bytes())
	}
	var differing []int
	if python(t, "torch", "shards.py", request, &differing, "compare"); len(differing) > 0 {
		t.Errorf("the arrays %v differ", differing)
	}
}
