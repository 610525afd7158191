// Package searchdir keeps the folders of the searches in a registry: a night notes how far its search has come, and
// pruning removes the weights of those that are over.
package searchdir

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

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

var searchName = regexp.MustCompile(`^(.+)-[0-9a-f]{12}$`)

// Split returns the registry and the name of which a folder holds a search, if it is such as [Path] returns.
func Split(dir string) (registry, name string, ok bool) {
	match := searchName.FindStringSubmatch(filepath.Base(dir))
	if match == nil || filepath.Base(filepath.Dir(dir)) != parent {
		return "", "", false
	}
	return filepath.Dir(filepath.Dir(dir)), match[1], true
}

// A Night is what a search's folder records of the night that ran it.
type Night struct {
	Format int       `json:"format"`
	Live   int       `json:"live"`           // the version when the search began, which its ID covers, or 0
	Done   bool      `json:"done"`           // all its trials have ended, and its winner was published
	Began  time.Time `json:"began,omitzero"` // its first run

	From     int  `json:"from,omitempty"`     // the version that it continues from, if any
	Version  int  `json:"version,omitempty"`  // that its winner was stored as
	Promoted bool `json:"promoted,omitempty"` // whether that went live
}

// Read returns a search's night. One that an earlier Gaggle ran has none.
func Read(dir string) (Night, error) {
	var n Night
	err := jsonfile.Read(filepath.Join(dir, nightFile), nightFormat, &n)
	return n, err
}

// Note records a search's night. It sets Format and Began itself.
func Note(dir string, n Night) error {
	if err := atomicfile.MkdirAll(dir); err != nil {
		return err
	}
	earlier, _ := Read(dir) // without one, the night begins now
	n.Format = nightFormat
	n.Began = cmp.Or(earlier.Began, time.Now().UTC().Truncate(time.Millisecond))
	text, _ := json.Marshal(n) // which always encodes
	return atomicfile.WriteBytes(filepath.Join(dir, nightFile), append(text, '\n'))
}

// Prune removes the trials' folders from a name's searches, but for those that are running or can resume.
func Prune(registry, name string, live int) error {
	entries, err := os.ReadDir(filepath.Join(registry, parent))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, e := range entries {
		dir := filepath.Join(registry, parent, e.Name())
		_, of, _ := Split(dir)
		if !e.IsDir() || of != name || len(trialDirs(dir)) == 0 || !isOver(dir, live) {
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
	n, err := Read(dir)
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
