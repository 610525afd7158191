package dashboard

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// A kind is a kind of folder that the dashboard shows.
type kind struct {
	name       string // as the API has it
	newSummary func() summary
}

// kinds gives the kind of a folder by the name of the log file in it.
var kinds = map[string]kind{
	"metrics.jsonl": {name: "run", newSummary: func() summary { return new(run) }},
	"journal.jsonl": {name: "search", newSummary: newSearch},
}

// kindOf returns the kind that a log file marks.
func kindOf(path string) kind { return kinds[filepath.Base(path)] }

// An entry is a run or a search in the index.
type entry struct {
	Kind     string    `json:"kind"`
	Name     string    `json:"name"` // unique within its kind
	Modified time.Time `json:"modified"`
	Night    *night    `json:"night,omitempty"` // if it is a search in a registry
	path     string    // of its log file
}

// A catalog finds the runs and searches in and below some folders.
// A request names an entry and never a path, so it can reach only what the catalog has found.
type catalog struct {
	dirs []string

	mu       sync.Mutex
	entries  []entry          // newest first; replaced, never modified
	tails    map[string]*tail // by path, for the entries that have been asked for
	nextScan time.Time
}

// list returns the entries. After a scan it reuses the result for ten times as long as the scan took,
// so that a large tree does not keep the machine busy.
func (c *catalog) list() []entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	start := time.Now()
	if !start.Before(c.nextScan) {
		c.scan()
		c.nextScan = time.Now().Add(10 * time.Since(start))
	}
	return c.entries
}

// scan finds the entries anew, and drops the tails of files that have gone. The caller holds c.mu.
func (c *catalog) scan() {
	type entryID struct{ kind, name string }
	entries := []entry{}
	tails := map[string]*tail{}
	seenPaths := map[string]bool{}
	taken := map[entryID]bool{}

	for _, dir := range c.dirs {
		root, err := filepath.Abs(dir)
		if err != nil {
			continue
		}
		walk(root, func(path string, modified time.Time) {
			if seenPaths[path] { // one of c.dirs is inside another
				return
			}
			seenPaths[path] = true

			id := entryID{kind: kindOf(path).name, name: c.entryName(dir, root, path)}
			for taken[id] {
				id.name += "'"
			}
			taken[id] = true

			entries = append(entries, entry{Kind: id.kind, Name: id.name, Modified: modified, path: path})
			if t := c.tails[path]; t != nil {
				tails[path] = t
			}
		})
	}

	slices.SortFunc(entries, func(a, b entry) int {
		if order := b.Modified.Compare(a.Modified); order != 0 {
			return order
		}
		return cmp.Compare(a.Name, b.Name)
	})
	c.entries = entries
	c.tails = tails
}

// entryName names the folder of a log file that was found under dir, whose absolute path is root.
// The name is relative to dir, and begins with dir only if the catalog has several.
func (c *catalog) entryName(dir, root, path string) string {
	name := filepath.Dir(path[len(root):])
	if len(c.dirs) > 1 {
		name = filepath.Join(dir, name)
	} else {
		name = strings.TrimPrefix(name, string(filepath.Separator))
	}
	if name == "" || name == "." {
		name = filepath.Base(root)
	}
	name = strings.ToValidUTF8(name, "?") // or it would not survive JSON
	return filepath.ToSlash(name)
}

// walk visits the log files in and below dir. It skips what it cannot read, links to folders, and hidden folders
// other than a registry's .searches.
func walk(dir string, visit func(path string, modified time.Time)) {
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		name := child.Name()
		hidden := strings.HasPrefix(name, ".") && name != ".searches"
		if child.IsDir() && !hidden {
			walk(filepath.Join(dir, name), visit)
			continue
		}
		if _, isLog := kinds[name]; !isLog {
			continue
		}
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			visit(path, info.ModTime())
		}
	}
}

// find returns the tail of an entry's log file, or nil if there is no such entry.
func (c *catalog) find(kind, name string) *tail {
	c.list() // to scan, if one is due

	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.entries, func(e entry) bool { return e.Kind == kind && e.Name == name })
	if i < 0 {
		return nil
	}
	path := c.entries[i].path
	if c.tails[path] == nil {
		c.tails[path] = &tail{path: path, newSummary: kindOf(path).newSummary}
	}
	return c.tails[path]
}
