// Package searchdir keeps the folders of the searches in a registry: a night notes how far its search has come, and
// pruning removes the weights of those that are over.
package searchdir

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
)

const (
	parent      = ".searches"
	nightFile   = "night.json"
	nightFormat = 1
)

// Path returns the folder of a name's search. The ID has 12 hexadecimal digits.
func Path(registry, name, id string) string { return filepath.Join(registry, parent, name+"-"+id) }

// A night is the content of nightFile.
type night struct {
	Format int  `json:"format"`
	Live   int  `json:"live"` // the version when the search began, or 0
	Done   bool `json:"done"` // all its trials have ended, and its winner was published
}

// Note records in a search's folder the live version that its ID covers, and whether it has nothing left to do.
func Note(dir string, live int, done bool) error {
	if err := atomicfile.MkdirAll(dir); err != nil {
		return err
	}
	text, _ := json.Marshal(night{Format: nightFormat, Live: live, Done: done}) // which always encodes
	return atomicfile.WriteBytes(filepath.Join(dir, nightFile), append(text, '\n'))
}

// Prune removes the trials' folders from a name's searches, but for those that are running or can resume.
func Prune(registry, name string, live int) error {
	entries, err := os.ReadDir(filepath.Join(registry, parent))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	ofName := regexp.MustCompile("^" + regexp.QuoteMeta(name) + "-[0-9a-f]{12}$")
	for _, e := range entries {
		dir := filepath.Join(registry, parent, e.Name())
		if !e.IsDir() || !ofName.MatchString(e.Name()) || len(trialDirs(dir)) == 0 || !isOver(dir, live) {
			continue
		}
		if err := removeTrials(dir); err != nil {
			return err
		}
	}
	return nil
}

// trialDirs returns the folders of a search's trials, with any that a killed Prune had begun to remove.
func trialDirs(dir string) (dirs []string) {
	entries, _ := os.ReadDir(dir) // what cannot be listed is left
	for _, e := range entries {
		if e.IsDir() && strings.Contains(e.Name(), "trial-") {
			dirs = append(dirs, filepath.Join(dir, e.Name()))
		}
	}
	return dirs
}

// removeTrials removes the folders of a search's trials, unless it is running.
func removeTrials(dir string) error {
	unlock, err := atomicfile.TryLock(dir)
	if errors.Is(err, atomicfile.ErrInUse) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()

	for _, trial := range trialDirs(dir) {
		if err := atomicfile.RemoveAll(trial); err != nil {
			return err
		}
	}
	return nil
}

// isOver reports whether a search is done, or is one that no command would find now that another version is live.
func isOver(dir string, live int) bool {
	var n night
	err := jsonfile.Read(filepath.Join(dir, nightFile), nightFormat, &n)
	if errors.Is(err, fs.ErrNotExist) { // an earlier Gaggle ran it
		return allTrialsEnded(dir)
	}
	return err == nil && (n.Done || n.Live != live)
}

// allTrialsEnded reports whether a search's journal can be read, and has an end for each trial that started.
func allTrialsEnded(dir string) bool {
	journal, err := os.ReadFile(filepath.Join(dir, "journal.jsonl"))
	if err != nil {
		return false
	}
	running := map[int]bool{}
	for line := range bytes.Lines(journal) {
		var e struct {
			Event string
			Trial int
		}
		if json.Unmarshal(line, &e) != nil {
			return false
		}
		switch e.Event {
		case "start":
			running[e.Trial] = true
		case "end":
			delete(running, e.Trial)
		}
	}
	return len(running) == 0
}
