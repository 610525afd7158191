package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/parquetkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/storekit"
)

// readWhole opens a dataset, and returns what it is taken for and all its samples.
func readWhole(t *testing.T, spec string, c Config) string {
	t.Helper()
	d, err := Open(t.Context(), spec, c)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	examples := make([]data.Example, d.Len())
	for row := range examples {
		testkit.OK(d.Read(t.Context(), row, &examples[row]))
	}
	text := fmt.Sprint(d.Kind(), d.Split(), d.Splits(), d.Labels(), d.Len())
	if files := d.Listing(); files != nil {
		text += fmt.Sprint(testkit.Must(d.Digest(t.Context(), d.Len())), testkit.Must(files.Digests(t.Context(), nil)))
	}
	return text + fmt.Sprint(examples)
}

// shardOf returns a shard of one sample.
func shardOf(image, class int) []byte {
	shard, _ := pack(fstest.MapFS{
		"a.png": {Data: testkit.Stripes(0).PNG(image)},
		"a.cls": {Data: fmt.Append(nil, class)},
	}, "")
	return shard
}

func parquetOf(image int) []byte {
	return parquetkit.File([][]parquetkit.Row{{{Image: testkit.Stripes(0).PNG(image), Label: image}}}, nil)
}

const oneShardIndex = `{"wids_version": 1, "shardlist": [{"url": "b.tar", "nsamples": 1}]}`

func TestABucketReadsAsAFolder(t *testing.T) {
	files := tree("classes/cat/a/1.png", "classes/cat/a.png", "classes/cat/a-1.png", "classes/cat/bare",
		"classes/cat-2/100% #é.png", "classes/cat/._a.png", "classes/cat/notes.txt=text", "classes2/other/1.png",
		"splits/train/cat/1.png", "splits/train/dog/1.png", "splits/val/dog/2.png", "splits/val/cat/2.png",
		"table/images/1.png", "table/images/2.png", "table/metadata.csv=file,label\nimages/2.png,cat\nimages/1.png,dog",
		"indexed/index.json="+oneShardIndex, "hub/README.md=text")
	add := func(content []byte, name string) { files[name] = &fstest.MapFile{Data: content} }
	for i, name := range []string{"indexed/a.tar", "indexed/b.tar", "named/train-0.tar", "named/test-0.tar",
		"nested/train/0.tar", "nested/train/1.tar", "nested/val/0.tar"} {
		add(shardOf(i, i), name)
	}
	for i := range 17 {
		add(shardOf(i, 0), fmt.Sprintf("many/%02d.tar", i))
	}
	for i, name := range []string{"train-0", "train-1", "test-0"} {
		add(parquetOf(i), "hub/data/"+name+".parquet")
	}
	tarred, zipped := pack(tree("cat/1.png", "dog/1.png"), "")
	add(tarred, "a.tar")
	add(zipped, "a.zip")
	dir := writeTree(t, files)
	storekit.Serve(t, dir)

	for _, name := range []string{
		"classes", "classes/", "splits", "splits/val", "table", "table/metadata.csv", "indexed", "indexed/index.json",
		"named", "nested/", "nested/train/{0,1}.tar", "nested/{train,val}", "many", "hub", "hub/data/train-1.parquet",
		"hub/data/train-{0..1}.parquet", "a.tar", "a.zip",
	} {
		for _, c := range []Config{{}, {Test: true}} {
			want := readWhole(t, dir+"/"+name, c)
			for _, root := range storekit.Roots {
				if got := readWhole(t, root+"/"+name, c); got != want {
					t.Errorf("%s/%s is %.100s, and not %.100s", root, name, got, want)
				}
			}
		}
	}

	for _, root := range storekit.Roots {
		for name, want := range map[string]string{
			"nothing": "404", "nothing/": "does not exist", "table/other.csv": "other.csv",
			"classes2/other": "not a dataset",
		} {
			testkit.WantError(t, testkit.Err(Open(t.Context(), root+"/"+name, Config{})), root, want)
		}
		small := Config{Shards: wds.Config{CacheSize: 100}}
		testkit.WantError(t, testkit.Err(Open(t.Context(), root+"/splits", small)), "too small")
		testkit.WantError(t, testkit.Err(Open(t.Context(), root+"/many", small)), "data index")

		index := filepath.Join(t.TempDir(), "index.json")
		testkit.OK(testkit.Must(WriteIndex(t.Context(), index, []string{root + "/many"}, Config{})).Close())
		if got, want := readWhole(t, index, Config{}), readWhole(t, root+"/many", Config{}); got != want {
			t.Errorf("the index of %s gives %.100s", root, got)
		}
		for _, name := range []string{"/splits", "/nested", "/hub"} {
			testkit.Must(Check(t.Context(), root+name, Config{}, func(_ string, p wds.Problem) { t.Error(p) }))
		}
	}
}

func TestAReplacedObjectIsNotReadFromTheCache(t *testing.T) {
	padded := func(image int) []byte { // so that no size changes
		png := testkit.Stripes(0).PNG(image)
		return append(png, make([]byte, 4096-len(png))...)
	}
	dir := writeTree(t, tree("indexed/index.json="+oneShardIndex, "classes/dog/1.png"))
	storekit.Serve(t, dir)
	for image := range 2 {
		for name, content := range map[string][]byte{
			"classes/dog/2.png": padded(image),
			"indexed/b.tar":     shardOf(0, image),
			"bare/0.tar":        shardOf(0, image),
			"rows/0.parquet":    parquetkit.File([][]parquetkit.Row{{{Image: padded(image)}}}, nil),
		} {
			testkit.WriteFile(filepath.Join(dir, name), content)
			top, _, _ := strings.Cut(name, "/")
			for _, root := range storekit.Roots {
				if readWhole(t, root+"/"+top, Config{}) != readWhole(t, dir+"/"+top, Config{}) {
					t.Errorf("%s/%s is stale", root, name)
				}
			}
		}
	}
}

func TestAWarmCacheCostsOnlyAListing(t *testing.T) {
	store := storekit.Serve(t, writeTree(t, tree("cat/1.png", "cat/2.png", "dog/bare", "dog/1.png")))
	want := readWhole(t, "gs://bucket", Config{})
	store.Requests.Store(0)
	if readWhole(t, "gs://bucket", Config{}) != want || store.Requests.Load() != 2 {
		t.Errorf("it took %d requests for a listing of two pages", store.Requests.Load())
	}

	for _, entry := range testkit.Must(filepath.Glob(os.Getenv("GAGGLE_CACHE") + "/shards/*.tar")) {
		testkit.OK(os.Truncate(entry, 10))
	}
	if readWhole(t, "gs://bucket", Config{}) != want {
		t.Error("a copy that was cut short was read")
	}
}

func TestAnEvictedImageIsFetchedAgain(t *testing.T) {
	storekit.Serve(t, writeTree(t, tree("cat/1.png", "dog/1.png")))
	d := testkit.Must(Open(t.Context(), "gs://bucket", Config{}))
	defer d.Close()
	for range 2 {
		if err := d.Read(t.Context(), 0, new(data.Example)); err != nil {
			t.Error(err)
		}
		testkit.OK(os.RemoveAll(os.Getenv("GAGGLE_CACHE") + "/shards"))
	}
}

func TestAnImageThatCannotBeFetchedIsNotSkipped(t *testing.T) {
	store := storekit.Serve(t, writeTree(t, tree("cat/1.png", "dog/1.png")))
	d := testkit.Must(Open(t.Context(), "gs://bucket", Config{}))
	defer d.Close()

	store.Failing.Store(http.StatusForbidden)
	err := d.Read(t.Context(), 0, new(data.Example))
	if testkit.WantError(t, err, "gs://bucket/cat/1.png", "403"); errors.Is(err, data.ErrDamaged) {
		t.Errorf("%v counts as damage", err)
	}

	store.Failing.Store(http.StatusServiceUnavailable)
	store.Requests.Store(0)
	ctx, interrupt := context.WithCancel(t.Context())
	result := make(chan error)
	go func() { result <- d.Read(ctx, 0, new(data.Example)) }()
	testkit.Eventually(t, "a request", func() bool { return store.Requests.Load() > 0 })
	interrupt()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupt in an outage gave %v", err)
	}
}
