package wds

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// add writes samples whose keys are their rows.
func add(w *Writer, samples int) {
	for range samples {
		OK(w.Write(&Sample{Key: fmt.Sprint(w.Len()), Fields: []Field{{"gif", pixel}, {"cls", fmt.Append(nil, w.Len()%2)}}}))
	}
}

func pack(t *testing.T, dir string, c WriterConfig, samples int) {
	t.Helper()
	w := Must(Create(dir, c))
	add(w, samples)
	OK(w.Close())
	wantProblems(t, dir)
}

func TestPackingAgainAppends(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	pack(t, dir, WriterConfig{MaxSamples: 2, Labels: []string{"cat", "dog"}}, 3)
	last, index := filepath.Join(dir, shardName(1)), filepath.Join(dir, indexName)
	old := Must(os.ReadFile(last))
	WriteFile(index, bytes.Replace(Must(os.ReadFile(index)), []byte("{"), []byte(`{"name": "pets",`), 1))

	w := Must(Create(dir, WriterConfig{MaxBytes: 5120}))
	WantError(t, Err(Create(dir, WriterConfig{})), "in use")
	w.SetLabels(append(w.Labels(), "ant"))
	add(w, 3)
	wantSamples(t, open(t, dir, Config{}), "0:gif,cls 1:gif,cls 2:gif,cls")
	OK(w.Close())

	d := open(t, dir, Config{})
	wantSamples(t, d, "0:gif,cls 1:gif,cls 2:gif,cls 3:gif,cls 4:gif,cls 5:gif,cls")
	if !slices.Equal(d.Edges(), []int{0, 2, 3, 5, 6}) || d.Classes() != 3 || !slices.Equal(d.Labels(), []string{"cat", "dog", "ant"}) {
		t.Errorf("found the edges %v, %d classes and the labels %v", d.Edges(), d.Classes(), d.Labels())
	}
	if !bytes.Equal(old, Must(os.ReadFile(last))) || !bytes.Contains(Must(os.ReadFile(index)), []byte("pets")) {
		t.Error("an old shard or a key of the index has changed")
	}
}

func TestAnUnfinishedWriterChangesNothing(t *testing.T) {
	dir := t.TempDir()
	pack(t, dir, WriterConfig{Labels: []string{"cat", "dog"}}, 1)
	for _, end := range []func(*Writer){
		(*Writer).Abort,
		func(w *Writer) { w.unlock() }, // as a kill does
		func(w *Writer) { w.SetLabels([]string{"ant", "cat", "dog"}); WantError(t, w.Close(), "labels") },
	} {
		w := Must(Create(dir, WriterConfig{MaxSamples: 1}))
		add(w, 3)
		end(w)
		wantSamples(t, open(t, dir, Config{}), "0:gif,cls")
	}
	if pack(t, dir, WriterConfig{}, 1); len(Must(os.ReadDir(dir))) != 4 {
		t.Errorf("the folder holds %v, not a lock, an index and two shards", Must(os.ReadDir(dir)))
	}
}

func TestTheWriterRefusesWhatWouldNotReadBack(t *testing.T) {
	w := Must(Create(t.TempDir(), WriterConfig{}))
	defer w.Abort()
	add(w, 1)
	for _, key := range []string{"0", "22.05", "", "a/", "__a__/b"} {
		WantError(t, w.Write(&Sample{Key: key, Fields: []Field{{"txt", nil}}}), "key")
	}
	for _, fields := range [][]Field{nil, {{"", nil}}, {{"a/b", nil}}, {{"txt", nil}, {"TXT", nil}}} {
		WantError(t, w.Write(&Sample{Key: "k", Fields: fields}), "field")
	}
	OK(w.Close())
	WantError(t, w.Write(new(Sample)), "closed")
	WantError(t, Must(Create(t.TempDir(), WriterConfig{})).Close(), "no samples")
	WantError(t, Err(Create(folderOf(t, map[string][]byte{"0.tar": tarOf()}), WriterConfig{})), "gaggle data index")
}

func TestWriteIndex(t *testing.T) {
	s := serve(t, numberedFiles(20, 1), nil)
	dir := folderOf(t, map[string][]byte{"set/b.tgz": Gzip(numbered(20, 1))})
	index := filepath.Join(dir, "set", indexName)
	n := Must(WriteIndex(t.Context(), index, []string{s.url + "{0..19}.tar", dir + "/set"}, Config{}, Fields{}))

	OK(os.Rename(dir+"/set", dir+"/moved"))
	WriteFile(dir+"/moved/a.tar", numbered(21, 1))
	more := Must(WriteIndex(t.Context(), filepath.Join(dir, "moved", indexName), []string{dir + "/moved"}, Config{}, Fields{}))
	d := open(t, dir+"/moved", Config{})
	var last Sample
	if OK(d.Read(t.Context(), 21, &last)); n != 21 || more != 22 || d.Classes() != 22 || last.Key != "21" {
		t.Errorf("found %d and then %d samples, %d classes, and the key %s last", n, more, d.Classes(), last.Key)
	}
	wantProblems(t, dir+"/moved")
	wantProblems(t, s.url+"{0..19}.tar")
	WantError(t, Err(WriteIndex(t.Context(), index, []string{s.url + "20.tar"}, Config{}, Fields{})), "20.tar", "404")
	WantError(t, Err(WriteIndex(t.Context(), index, []string{s.url + "0.tar"}, Config{}, Fields{Label: "txt"})), "txt")
	WantError(t, Err(WriteIndex(t.Context(), index, []string{"pipe:true"}, Config{AllowPipe: true}, Fields{})), "command")
}

// wantProblems checks all that Check reports, each as "shard member: part of the text".
func wantProblems(t *testing.T, spec string, want ...string) {
	t.Helper()
	Must(Check(t.Context(), spec, Config{}, Fields{}, func(p Problem) {
		i := slices.IndexFunc(want, func(w string) bool {
			where, text, _ := strings.Cut(w, ": ")
			return where == filepath.Base(p.Shard)+" "+p.Member && strings.Contains(p.Text, text)
		})
		if i < 0 {
			t.Errorf("unexpected: %+v", p)
		} else {
			want = slices.Delete(want, i, i+1)
		}
	}))
	if len(want) > 0 {
		t.Errorf("not reported: %q", want)
	}
}

func TestCheckNamesEveryProblem(t *testing.T) {
	img := string(pixel)
	odd := tarOf("22.0/", "", "22.0/a.gif", img, "22.0/._a.gif", "junk", "22.0/a.cls", "0", "._x.jpg", "junk", "b.png", img, "b.cls", "1",
		"22.05.png", img, "22.cls", "0", "twice.gif", img, "twice.cls", "0", "twice.cls", "1", "apart.gif", img,
		"cut.gif", img[:20], "cut.cls", "7", "cut.json", "{", "apart.cls", "0")
	good, bare := numbered(0, 3), tarOf("a.gif", img)
	index := indexOf(entryOf("bare.tar", 1, bare), entryOf("gone.tar", 3, good), entryOf("cut.tar", 3, good),
		entryOf("other.tar", 2, numbered(0, 2)), entryOf("odd.tar", 7, odd))
	files := map[string][]byte{"odd.tar": odd, "cut.tar": good[:2600], "other.tar": good, "bare.tar": bare,
		indexName: bytes.Replace(index, []byte("{"), []byte(`{"gaggle": {"format": 1, "classes": 2},`), 1)}
	for _, spec := range []string{folderOf(t, files), serve(t, files, nil).url + indexName} {
		wantProblems(t, spec, "bare.tar : no label", "gone.tar : ", "cut.tar : truncated in 1.gif", "cut.tar : found 2600",
			"other.tar : bytes", "other.tar : samples", "other.tar : MD5",
			"odd.tar 22.05.png: first dot", "odd.tar twice.cls: repeated", "odd.tar apart.cls: apart", "odd.tar apart.gif: no label",
			"odd.tar apart.cls: no image", "odd.tar cut.gif: ", "odd.tar cut.cls: 2 classes", "odd.tar cut.json: JSON")
	}
}
