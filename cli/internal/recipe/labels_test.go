package recipe

import (
	"path/filepath"
	"slices"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

var labelFiles = []string{
	"cat\ngreat dane\n", "\ufeffcat \r\n\r\ngreat dane", "\xff\xfec\x00a\x00t\x00\n\x00g\x00r\x00e\x00a\x00t\x00 \x00d\x00a\x00n\x00e\x00",
	`["cat", "great dane"]`, `{"1": "great dane", "0": "cat"}`, `{"cat": 0, "great dane": 1}`,
	`{"0": ["n1", "cat"], "1": ["n2", "great dane"]}`, `{"depth": 3, "id2label": {"0": "cat", "1": "great dane"}}`,
}

func TestReadLabels(t *testing.T) {
	read := func(text string) ([]string, error) {
		return ReadLabels(WriteFile(filepath.Join(t.TempDir(), "labels"), []byte(text)))
	}
	for _, text := range labelFiles {
		if got, err := read(text); !slices.Equal(got, []string{"cat", "great dane"}) {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	WantError(t, Err(read(`{"0": "cat", "2": "dog"}`)), "from 0 to 1", `"2"`)
	WantError(t, Err(read(`["cat", "dog"`)), "end of JSON")
}

func FuzzLabels(f *testing.F) {
	for _, text := range labelFiles {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if labels, _ := parseLabels(text); len(labels) > len(text) {
			t.Errorf("%d bytes gave %d labels", len(text), len(labels))
		}
	})
}
