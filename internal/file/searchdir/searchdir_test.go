package searchdir

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestPruneLeavesWhatCanResume(t *testing.T) {
	const (
		ended    = `{"format":1}` + "\n" + `{"event":"start","trial":1}` + "\n" + `{"event":"end","trial":1}` + "\n"
		cutShort = ended + `{"event":"start","trial":2}` + "\n"
	)
	searches := []struct {
		what, name, journal, night string
		running, kept              bool
	}{
		{what: "done", name: "m", journal: ended, night: `{"format":1,"live":2,"done":true}`},
		{what: "killed before it published", name: "m", journal: ended, night: `{"format":1,"live":2}`, kept: true},
		{what: "overtaken", name: "m", journal: cutShort, night: `{"format":1,"live":1}`},
		{what: "running", name: "m", journal: cutShort, night: `{"format":1,"live":1}`, running: true, kept: true},
		{what: "of a later format", name: "m", journal: ended, night: `{"format":2,"done":true}`, kept: true},
		{what: "finished by the release", name: "m", journal: ended},
		{what: "begun by the release", name: "m", journal: cutShort, kept: true},
		{what: "torn", name: "m", journal: ended + `{"event":"sta`, kept: true},
		{what: "of another name", name: "m-2", journal: ended, kept: true},
	}
	registry := t.TempDir()
	dirs := make([]string, len(searches))
	for i, s := range searches {
		dirs[i] = Path(registry, s.name, fmt.Sprintf("%012x", i))
		WriteFile(filepath.Join(dirs[i], "journal.jsonl"), []byte(s.journal))
		WriteFile(filepath.Join(dirs[i], "trial-0001", "model.safetensors"), nil)
		if s.night != "" {
			WriteFile(filepath.Join(dirs[i], nightFile), []byte(s.night))
		}
		if s.running {
			defer Must(atomicfile.TryLock(dirs[i]))()
		}
	}

	OK(Prune(registry, "m", 2))
	for i, s := range searches {
		_, err := os.Stat(filepath.Join(dirs[i], "trial-0001"))
		journal := string(Must(os.ReadFile(filepath.Join(dirs[i], "journal.jsonl"))))
		if (err == nil) != s.kept || journal != s.journal {
			t.Errorf("a search that is %s: its trial gives %v, and its journal is %q", s.what, err, journal)
		}
	}
}
