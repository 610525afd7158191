package wds

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestLabelsInJSON(t *testing.T) {
	for _, c := range []struct{ label, text, want string }{
		{"json:label", `{"label": 3.0}`, "{3 }"},
		{"JSON:Label", "\ufeff" + `{"label": 1, "Label": "cat"}`, "{0 cat}"},
		{"meta.json:a.b", `{"a": {"b": true}}`, "{0 true}"},
		{"json:a.b", `{"a": {"b": 1}, "a.b": 2}`, "{2 }"},
		{"json:boxes.1.class", `{"boxes": [0, {"class": 7}]}`, "{7 }"},
		{"json:label", `{"a": 1, "b": 2}`, "there is no key label among a, b"},
		{"json:a.1", `{"a": [1]}`, "there is no item 1 in an array of 1"},
		{"json:a.b", `{"a": 1}`, "not an object"},
		{"json:a", `{"a": null}`, "the key a holds null"},
		{"json:a", `{"a": ""}`, `the key a holds ""`},
		{"json:a", `{"a": -1}`, "a whole number"},
	} {
		l, err := Fields{Label: c.label}.decodeLabel(Field{Name: "json", Data: []byte(c.text)})
		if got := fmt.Sprint(l, err); !strings.Contains(got, c.want) {
			t.Errorf("%s of %s is %s, want %s", c.label, c.text, got, c.want)
		}
	}
}

// labelled returns a shard with a sample for each value of the key "pet".
func labelled(values ...string) []byte {
	var files []string
	for i, value := range values {
		files = append(files, fmt.Sprint(i, ".gif"), string(pixel), fmt.Sprint(i, ".json"), `{"pet": `+value+`}`)
	}
	return tarOf(files...)
}

func TestNamesInJSONKeepTheirNumbersAsAnIndexGrows(t *testing.T) {
	pet := Fields{Label: "json:pet"}
	dir := folderOf(t, map[string][]byte{"b.tar": labelled(`"fox"`, `"dog"`)})
	wantClasses := func(labels []string, classes ...int) {
		t.Helper()
		d := open(t, dir, Config{})
		OK(d.FindLabels(t.Context(), pet))
		examples := d.Examples(pet)
		got := make([]int, d.Len())
		for i := range got {
			OK(data.ClassesOf(examples).Read(t.Context(), i, &got[i]))
		}
		if !slices.Equal(data.Labels(examples), labels) || !slices.Equal(got, classes) {
			t.Errorf("got %v of %v, want %v of %v", got, data.Labels(examples), classes, labels)
		}
		Must(Check(t.Context(), dir, Config{}, pet, func(p Problem) { t.Error(p) }))
	}
	index := func() error {
		return Err(WriteIndex(t.Context(), filepath.Join(dir, indexName), []string{dir}, Config{}, pet))
	}

	wantClasses([]string{"dog", "fox"}, 1, 0)
	OK(index())
	WriteFile(filepath.Join(dir, "a.tar"), labelled(`"cat"`, `"dog"`))
	OK(index())
	wantClasses([]string{"dog", "fox", "cat"}, 1, 0, 2, 0)

	WriteFile(filepath.Join(dir, "c.tar"), labelled("4"))
	WantError(t, index(), "both numbers and names")
}

func FuzzJSONLabel(f *testing.F) {
	f.Add("a.0.b", []byte(`{"a": [{"b": "cat"}]}`))
	f.Fuzz(func(t *testing.T, key string, text []byte) {
		l, err := Fields{Label: "json:" + key}.decodeLabel(Field{Name: "json", Data: text})
		if err == nil && (l.number < 0 || l.number >= maxClasses) {
			t.Errorf("the label is %v", l)
		}
	})
}
