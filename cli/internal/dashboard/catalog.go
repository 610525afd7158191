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

// kinds gives the kind of folder that each file marks, and what reads it.
var kinds = map[string]struct {
	name string
	new  func() reader
}{
	"metrics.jsonl": {"run", func() reader { return new(run) }},
	"journal.jsonl": {"search", func() reader { return &search{trials: map[int]*trial{}} }},
}

// An entry is a run or a search in the index.
type entry struct {
	Kind     string    `json:"kind"`
	Name     string    `json:"name"`
	Modified time.Time `json:"modified"`
	path     string
}

// A catalog finds the runs and searches below some folders. A request can name only what it has found.
type catalog struct {
	dirs []string

	mu      sync.Mutex
	entries []entry            // newest first
	sources map[string]*source // by path, for those that have been asked for
	expires time.Time
}

// list returns the entries. The longer that finding them takes, the less often it looks again.
func (c *catalog) list() []entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if start := time.Now(); !start.Before(c.expires) {
		c.scan()
		c.expires = time.Now().Add(10 * time.Since(start))
	}
	return c.entries
}

func (c *catalog) scan() {
	found, seen, sources := []entry{}, map[string]bool{}, map[string]*source{}
	for _, dir := range c.dirs {
		root, err := filepath.Abs(dir)
		if err != nil {
			continue
		}
		walk(root, func(path string, modified time.Time) {
			if seen[path] { // one of the folders is inside another
				return
			}
			name := filepath.Dir(path[len(root):])
			if len(c.dirs) > 1 {
				name = filepath.Join(dir, name)
			} else {
				name = strings.TrimPrefix(name, string(filepath.Separator))
			}
			if name == "" || name == "." {
				name = filepath.Base(root)
			}
			kind := kinds[filepath.Base(path)].name
			for name = filepath.ToSlash(strings.ToValidUTF8(name, "?")); seen[kind+":"+name]; {
				name += "'"
			}
			seen[path], seen[kind+":"+name] = true, true
			found = append(found, entry{kind, name, modified, path})
			if s := c.sources[path]; s != nil {
				sources[path] = s
			}
		})
	}
	slices.SortFunc(found, func(a, b entry) int { return cmp.Or(b.Modified.Compare(a.Modified), cmp.Compare(a.Name, b.Name)) })
	c.entries, c.sources = found, sources
}

// walk visits the files that mark a run or a search. It passes over what it cannot read, links to folders, and
// hidden folders other than a registry's searches.
func walk(dir string, visit func(path string, modified time.Time)) {
	children, _ := os.ReadDir(dir)
	for _, child := range children {
		name := child.Name()
		if child.IsDir() && (!strings.HasPrefix(name, ".") || name == ".searches") {
			walk(filepath.Join(dir, name), visit)
		} else if _, marks := kinds[name]; marks {
			if info, err := os.Stat(filepath.Join(dir, name)); err == nil && info.Mode().IsRegular() {
				visit(filepath.Join(dir, name), info.ModTime())
			}
		}
	}
}

// source returns what reads an entry, or nil if there is no such entry.
func (c *catalog) source(kind, name string) *source {
	c.list()
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.entries, func(e entry) bool { return e.Kind == kind && e.Name == name })
	if i < 0 {
		return nil
	}
	path := c.entries[i].path
	if c.sources[path] == nil {
		c.sources[path] = &source{path: path, new: kinds[filepath.Base(path)].new}
	}
	return c.sources[path]
}
