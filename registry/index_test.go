package registry

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/testkit"
)

// Whatever an index says, its files stay within their folders, and its live versions can be found.
func FuzzIndex(f *testing.F) {
	stored := testkit.Must(os.ReadFile("testdata/pushed/registry.json"))
	f.Add(stored)
	f.Add(bytes.ReplaceAll(stored, []byte(`"verdict.json"`), []byte(`"../verdict.json"`)))
	f.Add(bytes.ReplaceAll(stored, []byte(`"m":`), []byte(`"..":`)))
	f.Add(bytes.ReplaceAll(stored, []byte(`"sha256":"`), []byte(`"sha256":"../`)))
	f.Add([]byte(`{"format":1,"models":{"m":{"live":{"version":1}}}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		x, _ := parseIndex(text)
		isPlain := func(name string) bool { return filepath.IsLocal(name) && filepath.Base(name) == name }
		for name, state := range x.Models {
			if live, _ := state.version(state.Live.Version); !isPlain(name) || live.identity() == "" {
				t.Errorf("accepted %q, whose live version is %+v", name, live)
			}
			for _, v := range state.Versions {
				for _, file := range v.Files {
					if !isPlain(file.Name) || !isPlain(file.SHA256) {
						t.Errorf("accepted %+v", file)
					}
				}
			}
		}
	})
}
