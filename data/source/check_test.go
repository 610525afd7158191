package source_test

import (
	"bytes"
	"fmt"
	"image"
	"image/gif"
	"image/png"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/data/wds"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// dot returns a file of one grey pixel, of 8 bits.
func dot(level int) []byte { return fmt.Appendf(nil, "P2 1 1 255 %d", level) }

// deepDot is like dot, with 16 bits.
func deepDot(level int) []byte {
	m := image.NewGray16(image.Rect(0, 0, 1, 1))
	m.Pix = []byte{byte(level >> 8), byte(level)}
	var file bytes.Buffer
	OK(png.Encode(&file, m))
	return file.Bytes()
}

func writeFolder(t *testing.T, files map[string][]byte) string {
	dir := t.TempDir()
	for name, content := range files {
		WriteFile(filepath.Join(dir, name), content)
	}
	return dir
}

func check(t *testing.T, spec string, c source.Config) (found *source.Findings, problems []string) {
	found = Must(source.Check(t.Context(), spec, c, func(split string, p wds.Problem) {
		problems = append(problems, split+" "+p.Member)
	}))
	return found, problems
}

func TestCheckComparesPixelsAcrossClassesAndSplits(t *testing.T) {
	var black bytes.Buffer
	OK(gif.Encode(&black, image.NewGray(image.Rect(0, 0, 1, 1)), nil))
	dir := writeFolder(t, map[string][]byte{
		"train/cat/a.pgm": dot(0), "train/cat/b.pgm": dot(1), "train/cat/twin.pgm": dot(1),
		"train/dog/saved.gif": black.Bytes(), "train/dog/c.pgm": dot(2),
		"val/dog/d.pgm": dot(2), "val/dog/e.pgm": dot(3), "val/dog/cut.pgm": dot(3)[:8], "val/dog/empty.pgm": nil,
		"test/unlabelled.pgm": dot(4),
	})
	place := func(split, class, name string) source.Place {
		return source.Place{File: filepath.Join(dir, split, class, name), Class: class, Split: split}
	}
	want := []source.Duplicate{
		{First: place("train", "cat", "a.pgm"), Again: place("train", "dog", "saved.gif")},
		{First: place("train", "dog", "c.pgm"), Again: place("val", "dog", "d.pgm")},
	}
	found, problems := check(t, dir, source.Config{})
	if !slices.Equal(found.Duplicates, want) || !slices.Equal(problems, []string{"val dog/cut.pgm", "val dog/empty.pgm"}) {
		t.Errorf("got the duplicates %v and the problems %q", found.Duplicates, problems)
	}
	if got := fmt.Sprint(found.Splits); got != "[{train 5 0 map[cat:3 dog:2]} {val 4 2 map[dog:4]}]" {
		t.Errorf("got the splits %s", got)
	}
	if len(found.Warnings) != 1 || !strings.Contains(found.Warnings[0], "test was not checked") {
		t.Errorf("got the warnings %q", found.Warnings)
	}

	shards := filepath.Join(t.TempDir(), "shards")
	d := Must(source.Open(t.Context(), dir, source.Config{}))
	w := Must(wds.Create(shards, wds.WriterConfig{}))
	OK(d.Pack(t.Context(), w, source.PackConfig{NoShuffle: true}))
	OK(w.Close())
	packed, _ := check(t, shards, source.Config{})
	if len(packed.Duplicates) != 1 || !strings.HasSuffix(packed.Duplicates[0].Again.File, ".tar: 00000004.gif") ||
		!maps.Equal(packed.Splits[0].Classes, found.Splits[0].Classes) {
		t.Errorf("in shards, got %+v", packed)
	}
}

func TestCheckWarnsOfFilesThatAreReadBadly(t *testing.T) {
	const heic = "\x00\x00\x00\x10ftypheic\x00\x00\x00\x00"
	for _, c := range []struct {
		a, b []byte
		want string
	}{
		{deepDot(1023), deepDot(700), "only 10 bits are read far too dark (2 of 2"},
		{deepDot(4095), deepDot(65535), "only 12 bits are read far too dark (1 of 2"},
		{[]byte("P3 1 1 65535 4095 0 0"), dot(1), "only 12 bits"},
		{deepDot(16383), deepDot(4095), "only 14 bits"},
		{deepDot(16383), deepDot(40000), ""},
		{[]byte("P2 1 1 4095 100"), dot(1), ""},
		{dot(1), []byte(heic), "1 HEIC image,"},
	} {
		found, _ := check(t, writeFolder(t, map[string][]byte{"cat/a": c.a, "cat/b": c.b}), source.Config{})
		if got := strings.Join(found.Warnings, "\n"); !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
