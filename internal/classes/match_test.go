package classes

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const nfc, nfd = "caf\u00e9", "cafe\u0301"

func TestFind(t *testing.T) {
	for _, c := range []struct {
		labels, known string
		numbers       []int
		ambiguous     string
	}{
		{"b c", "a b", []int{1, 2}, ""},
		{nfd, "a " + nfc, []int{1}, ""},
		{nfc, nfd + " " + nfc, []int{1}, ""},

		{"0 1 10 2", "a b c d e f g h i j k", []int{0, 1, 10, 2}, ""},
		{"00 02", "0 1 2", []int{0, 2}, ""},
		{"0 1", "01 00", []int{1, 0}, ""},
		{"07 7", "7", []int{1, 0}, ""},
		{"0 1", "1 0", []int{1, 0}, ""},
		{"0 1 2", "a b", []int{0, 1, 2}, ""},
		{"0 1 3", "a b 3", []int{0, 1, 2}, ""},
		{"1 2", "a b", []int{2, 3}, ""},
		{"0 x", "a b", []int{2, 3}, ""},
		{"2", "5 7 other", []int{3}, ""},

		{"crane heron", "crane heron crane", []int{0, 1}, "crane"},
		{"heron", "crane heron crane", []int{1}, ""},
		{"crane crane", "crane heron crane", []int{0, 2}, ""},

		{`x\xe8`, `x\xe9`, []int{1}, ""},
		{`x\xe9`, "a x\ufffd", []int{1}, ""},
		{"x\ufffd", `a x\xe9`, []int{1}, ""},
		{`x\xe8 x\xe9`, "x\ufffd x\ufffd", []int{0, 1}, ""},
		{`x\xe8 x\xe9`, "x\ufffd", []int{0, 0}, `x\xe8`},
		{`x\xe9 y`, "x\ufffd y x\ufffd", []int{2, 1}, ""},
		{`x\xe9`, "x\ufffd x\ufffd y", []int{0}, `x\xe9`},

		{"dog wolf", "not_dog dog", []int{1, 0}, ""},
		{"cat dog wolf", "not_dog dog", []int{2, 1, 3}, ""},
	} {
		known := strings.Fields(c.known)
		known[0] = strings.ReplaceAll(known[0], "_", " ")
		m := Find(strings.Fields(c.labels), known)
		if !slices.Equal(m.Numbers, c.numbers) || strings.Join(m.Ambiguous, " ") != c.ambiguous {
			t.Errorf("%s among %s gave %+v, want %v and %q ambiguous", c.labels, c.known, m, c.numbers, c.ambiguous)
		}
	}
}

func TestMergeKeepsALoneSpelling(t *testing.T) {
	labels, numbers := Merge([]string{nfd, nfd + "s", nfc, "caf\xe8", "caf\xe9"})
	if !slices.Equal(labels, []string{nfc, nfd + "s", `caf\xe8`, `caf\xe9`}) || !slices.Equal(numbers, []int{0, 1, 0, 2, 3}) {
		t.Errorf("got %q and %v", labels, numbers)
	}
}

func TestAnyNameSurvivesJSON(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := strings.ReplaceAll(string(rapid.SliceOf(rapid.Byte()).Draw(t, "name")), `\`, "")
		stored := func(name string) (back string) {
			text, _ := json.Marshal(name)
			_ = json.Unmarshal(text, &back)
			return back
		}
		if back := Bytes(stored(Text(name))); back != name {
			t.Errorf("%q came back as %q", name, back)
		}
		if m := Find([]string{Text(name)}, []string{stored(name)}); m.Found != 1 {
			t.Errorf("%q does not match what earlier versions stored", name)
		}
	})
}

type named []string

func (n named) Labels() []string                          { return n }
func (n named) CountClasses(context.Context) (int, error) { return len(n), nil }

func TestFitNumberedFolders(t *testing.T) {
	words := []string{"a", "b", "c"}
	for _, c := range []struct {
		layer      Layer
		data, want []string
		keep       int
	}{
		{Layer{Classes: 3, Labels: words, Taught: true}, []string{"0", "2"}, words, 3},
		{Layer{Classes: 3, Labels: words, Pretrained: true}, []string{"0", "1"}, []string{"0", "1"}, 0},
		{Layer{Classes: 3, Pretrained: true}, []string{"00", "01"}, []string{"00", "01"}, 0},
		{Layer{Classes: 2}, []string{"00", "01"}, []string{"00", "01"}, 2},
	} {
		got, err := c.layer.Fit(t.Context(), named(c.data), 0)
		if err != nil || !slices.Equal(got.Labels, c.want) || got.Keep != c.keep {
			t.Errorf("%+v for %v gave %+v, %v", c.layer, c.data, got, err)
		}
	}
}
