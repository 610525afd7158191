package wds

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/npy"
	"github.com/gaggle-ml/gaggle/vision"
)

func TestNamesFollowTheFormat(t *testing.T) {
	long := strings.Repeat("long/", 60) + "é"
	dir := folderOf(t, map[string][]byte{"0.tar": tarOf(
		"22.0/", "", "22.0/x.JPG", "", "22.0/._x.jpg", "", "22.0/x.seg.png", "", "22.05.png", "", "README", "", "__meta__/a.txt", "",
		"._y.jpg", "", "a.cls", "", "b.cls", "", "a.png", "", long+".txt", "")})
	wantSamples(t, open(t, dir, Config{}), "22.0/x:jpg,seg.png 22:05.png a:cls b:cls a:png "+long+":txt")
}

func TestARepeatedNameDamagesOneSample(t *testing.T) {
	d := open(t, folderOf(t, map[string][]byte{"0.tar": tarOf("a.cls", "1", "a.CLS", "2", "b.cls", "3")}), Config{})
	var s Sample
	err := d.Read(t.Context(), 0, &s)
	WantError(t, err, "0.tar", "key a", "field cls", "repeated")
	OK(d.Read(t.Context(), 1, &s))
	if content, _ := s.Get(".CLS"); !errors.Is(err, data.ErrDamaged) || string(content) != "3" {
		t.Errorf("found %v, and then %q", err, content)
	}
}

func TestSources(t *testing.T) {
	a, b, c := tarOf("a.txt", "1"), Gzip(tarOf("b.txt", "2")), Must(zstd.NewWriter(nil)).EncodeAll(tarOf("c.txt", "3"), nil)
	files := map[string][]byte{
		"s/08.tar": a, "s/09.tar": b, "s/10.tar": c, "s/notes.txt": []byte("notes"), "x{1,2}.tar": a, "empty.tar": tarOf(),
		"a/0.tar": a, "b/0.tar": tarOf("b.txt", "2"),
		"twins.json": Gzip(indexOf(entry{URL: "a/0.tar", Samples: 1}, entry{URL: "empty.tar"}, entry{URL: "b/0.tar", Samples: 1})),
		"one/mine": []byte("\ufeff{\r\n\"wids_version\": 1, \"base\": \"ignored\", " +
			"\"shardlist\": [{\"url\": \"../s/10.tar\", \"nsamples\": 1}]}\r\n"),
		"based/i.json": []byte(`{"wids_version": 1, "base": "../s", "shardlist": [{"url": "08.tar", "nsamples": 1}]}`),
		"nested.json": []byte(`{"wids_version": 1, "shardlist": [{"url": "a/0.tar", "nsamples": 1}], "datasets": [
			{"base": "s", "shardlist": [{"url": "09.tar", "nsamples": 1}]}, {"source_url": "twins.json"}, {"source_url": "based/i.json"}]}`),
	}
	dir := folderOf(t, files) + "/"
	for _, root := range []string{dir, "file://" + dir, serve(t, files, nil).url} {
		for spec, want := range map[string]string{
			"@s/{08..10}.tar":              "a:txt b:txt c:txt",
			"@s/10.tar::@{b,a}/0.tar":      "c:txt b:txt a:txt",
			"@twins.json":                  "a:txt b:txt",
			"@one/mine":                    "c:txt",
			"@nested.json::@empty.tar":     "a:txt b:txt a:txt b:txt a:txt",
			"pipe:cat " + dir + "s/09.tar": "b:txt",
		} {
			d := open(t, strings.ReplaceAll(spec, "@", root), Config{AllowPipe: true})
			wantSamples(t, d, want)
			if d.Remote() != (root[0] == 'h' || spec[0] == 'p') {
				t.Errorf("%s at %s: Remote is %v", spec, root, d.Remote())
			}
		}
	}
	for spec, want := range map[string]string{
		"s": "a:txt b:txt c:txt", "one": "c:txt", "x{1,2}.tar": "a:txt", "twins.json": "a:txt b:txt", "s/10.tar": "c:txt",
	} {
		if wantSamples(t, open(t, dir+spec, Config{}), want); !Sniff(dir + spec) {
			t.Errorf("%s is not recognised", spec)
		}
	}
	others := folderOf(t, map[string][]byte{"a.json": []byte("{}"), "b.gz": Gzip(make([]byte, 999))})
	if Sniff(dir+"s/notes.txt") || Sniff(dir+"missing") || Sniff(others) {
		t.Error("something else is taken for shards")
	}
}

func TestRefusals(t *testing.T) {
	shard := numbered(0, 3)
	files := map[string][]byte{
		"0.tar": shard, "cut.tar": shard[:1100], "text.tar": []byte("hello"), "cut.tgz": Gzip(shard)[:60],
		"pipe.json":  indexOf(entry{URL: "pipe:exit 3"}),
		"file.json":  indexOf(entry{URL: "file:///0.tar"}),
		"huge.json":  indexOf(entry{URL: "0.tar", Samples: 1 << 30}),
		"bomb.json":  Gzip(append([]byte("{"), make([]byte, maxIndexBytes)...)),
		"none.json":  []byte(`{"wids_version": 1, "shardlist": []}`),
		"two.json":   []byte(`{"wids_version": 2}`),
		"newer.json": []byte(`{"wids_version": 1, "gaggle": {"format": 2}, "shardlist": [{"url": "0.tar", "nsamples": 3}]}`),
		"loop.json":  []byte(`{"wids_version": 1, "datasets": [{"source_url": "loop.json"}]}`),
		"base.json":  []byte(`{"wids_version": 1, "datasets": [{"base": "file:///", "shardlist": [{"url": "0.tar", "nsamples": 3}]}]}`),
	}
	dir, s := folderOf(t, files)+"/", serve(t, files, nil)
	for spec, want := range map[string]string{
		dir + "cut.tar": "truncated", dir + "text.tar": "not a tar", dir + "cut.tgz": "cut.tgz", dir + "no.tar": "no such file",
		dir + "pipe.json": "may not name a command", dir + "huge.json": "nsamples", dir + "bomb.json": "64 MiB",
		dir + "none.json": "no shards", dir + "two.json": "wids_version", dir + "newer.json": "upgrade", dir + "loop.json": "nest",
		s.url + "file.json": "may not name a local file", s.url + "base.json": "may not name a local file",
		s.url + "{0..16}.tar": "gaggle data index", "{1..9999}{1..9999}": "limit", "az://bucket/0.tar": "pipe:", "": "no shards",
		"pipe:echo sorry >&2; exit 3": "exit status 3: sorry", t.TempDir(): "neither",
	} {
		WantError(t, Err(Open(t.Context(), spec, Config{CacheDir: t.TempDir(), AllowPipe: true})), want)
	}
	WantError(t, Err(Open(t.Context(), "pipe:touch "+dir+"ran", Config{})), "not allowed")
	if exists(dir+"ran") || s.fetches() > 0 {
		t.Error("something that was refused went ahead")
	}
}

func TestAChangedFileIsReadAfresh(t *testing.T) {
	path, c := filepath.Join(t.TempDir(), "0.tgz"), Config{CacheDir: t.TempDir(), AllowPipe: true}
	digests := map[string]bool{}
	for _, key := range []string{"a", "bcdefgh"} {
		WriteFile(path, Gzip(tarOf(key+".txt", key)))
		wantSamples(t, open(t, "pipe:cat "+path, c), key+":txt")
		wantSamples(t, open(t, path, c), key+":txt")
		digests[open(t, path, c).Digest()], digests[open(t, path, c).Digest()] = true, true
	}
	if len(digests) != 2 {
		t.Errorf("two contents have %d digests", len(digests))
	}
}

func TestLocalShardsAreReadInPlace(t *testing.T) {
	cache := filepath.Join(t.TempDir(), "cache")
	d := open(t, folderOf(t, numberedFiles(3*maxIdle, 2)), Config{CacheDir: cache, CacheSize: 1})
	var s Sample
	for i := range d.Len() {
		if OK(d.Read(t.Context(), i, &s)); s.Key != fmt.Sprint(i) {
			t.Fatalf("sample %d has the key %s", i, s.Key)
		}
	}
	if n := testing.AllocsPerRun(100, func() { OK(d.Read(t.Context(), 7, &s)) }); n > 0 {
		t.Errorf("a read allocates %v times", n)
	}
	if len(d.pool.slots) > maxIdle || exists(cache) {
		t.Errorf("%d shards are open, or a cache was made", len(d.pool.slots))
	}
	WantError(t, d.Read(t.Context(), d.Len(), &s), "no sample")
	WantError(t, d.Prefetch([]int{-1}, nil), "no shard")
	OK(d.Close())
	WantError(t, d.Read(t.Context(), 0, &s), "closed")
}

func npyOf(t tensor.Tensor) []byte {
	var b bytes.Buffer
	OK(npy.Write(&b, t))
	return b.Bytes()
}

func TestFieldsDecodeByExtension(t *testing.T) {
	var picture vision.Image
	OK(vision.Decode(&picture, Stripes(1).PNG(0)))
	array := tensor.Of([]int16{1, 2})
	for _, c := range []struct {
		field Field
		want  any
	}{
		{Field{"cls", []byte(" 7\n")}, 7}, {Field{"a.txt.gz", Gzip([]byte("hi"))}, "hi"}, {Field{"json", []byte(`[1]`)}, []any{1.0}},
		{Field{"npy", npyOf(array)}, array}, {Field{"jpg", Stripes(1).PNG(0)}, &picture}, {Field{"pkl", []byte{1}}, []byte{1}},
	} {
		if got, err := c.field.Decode(); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s gives %v and %v, want %v", c.field.Name, got, err, c.want)
		}
	}
	WantError(t, Err(Field{"bin.gz", bytes.Repeat(Gzip(make([]byte, 1<<20)), 257)}.Decode()), "256 MiB")
}

func TestLabels(t *testing.T) {
	class := func(name string, content []byte) (int, error) {
		return Fields{Label: name}.Class(&Sample{Key: "k", Shard: "s", Fields: []Field{{"png", nil}, {name, content}}})
	}
	for name, content := range map[string][]byte{
		"txt": []byte("3\n"), "json": []byte("3.0"), "npy": npyOf(tensor.Of([]uint8{3})), "cls.gz": Gzip([]byte("3")),
	} {
		if n, err := class(name, content); n != 3 {
			t.Errorf("%s gives %d and %v", name, n, err)
		}
	}
	for _, one := range []tensor.Tensor{
		tensor.Of([]bool{true}), tensor.Of([]tensor.Float16{0x3c00}), tensor.Of([]float32{1}), tensor.Of([]float64{1}),
		tensor.Of([]int8{1}), tensor.Of([]int16{1}), tensor.Of([]int32{1}), tensor.Of([]int64{1}),
		tensor.Of([]uint16{1}), tensor.Of([]uint32{1}), tensor.Of([]uint64{1}),
	} {
		if n, err := class("npy", npyOf(one)); n != 1 {
			t.Errorf("%v gives %d and %v", one, n, err)
		}
	}
	for _, bad := range []string{"-1", "1.5", "cat", "null", "", "99999999999"} {
		WantError(t, Err(class("cls", []byte(bad))), "shard s, key k, field cls", "whole number")
	}
	WantError(t, Err(class("npy", npyOf(tensor.Of([]uint8{1, 2})))), "one number")
	s := &Sample{Key: "k", Shard: "s", Fields: []Field{{"seg.png", nil}, {"webp", nil}}}
	WantError(t, Fields{}.Example(s, new(data.Example)), "shard s, key k", "no label", "seg.png, webp")
	WantError(t, Err(Fields{Image: "jpg"}.ImageField(s)), "no image field jpg")
	if f := Must(Fields{}.ImageField(s)); f.Name != "webp" {
		t.Errorf("the image is %s", f.Name)
	}
}

func TestATruncatedImageIsNamedOrSkipped(t *testing.T) {
	var photo bytes.Buffer
	OK(jpeg.Encode(&photo, image.NewGray(image.Rect(0, 0, 64, 64)), nil))
	var files []string
	for i := range 100 {
		files = append(files, fmt.Sprint(i, ".jpg"), photo.String(), fmt.Sprint(i, ".cls"), "0")
	}
	files[4*37+1] = photo.String()[:photo.Len()/2]
	d := examples(open(t, folderOf(t, map[string][]byte{"photos.tar": tarOf(files...)}), Config{}))
	for skips := range 2 {
		var failure error
		steps, rows := 0, 0
		for rank := range 2 {
			l := &data.Loader{Dataset: d, Preprocess: tiny, BatchSize: 10, Rank: rank, Ranks: 2, MaxSkips: skips}
			for b, err := range l.Epoch(t.Context(), 0) {
				if failure = errors.Join(failure, err); err == nil {
					steps, rows = steps+1, rows+len(b.Samples)
				}
			}
		}
		if skips == 0 {
			WantError(t, failure, "photos.tar", "key 37", "field jpg")
		} else if failure != nil || steps != 20 || rows != 99 {
			t.Errorf("skipping gives %d steps, %d rows and %v", steps, rows, failure)
		}
	}
}

func TestShardsSortedByClassMix(t *testing.T) {
	d := examples(open(t, folderOf(t, numberedFiles(8, 16)), Config{}))
	epoch := func(n, workers int) (labels []int) {
		for b, err := range (&data.Loader{Dataset: d, Preprocess: tiny, BatchSize: 16, Workers: workers}).Epoch(t.Context(), n) {
			if OK(err); len(slices.Compact(slices.Sorted(slices.Values(b.Labels)))) < 8 {
				t.Errorf("a batch has the labels %v", b.Labels)
			}
			labels = append(labels, b.Labels...)
		}
		return labels
	}
	if first := epoch(0, 1); !slices.Equal(first, epoch(0, 4)) || slices.Equal(first, epoch(1, 1)) {
		t.Error("the order should depend on the epoch, and not on the workers")
	}
}
