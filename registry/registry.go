// Package registry keeps the versions of named models in a folder, and knows which one is live.
//
// DIR/NAME/VERSION is a model folder, numbered from 1 and never changed. DIR/NAME/live.json names the live
// version, and is replaced whole, under a lock. So readers need no lock, and a writer that is killed at any
// moment leaves a good version live. Any number of processes may share a registry.
package registry

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/models"
)

// A Registry is a folder of models. The first Publish makes it.
type Registry struct {
	Dir string
}

// ErrNoLive means that no version of a name is live.
var ErrNoLive = errors.New("no live model")

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// CheckName reports whether a model may have a name, which is both a folder and a path in a URL.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("the name %q is not valid: expected up to 64 letters, digits, dots, dashes and underscores, beginning with a letter or digit", name)
	}
	if name == "v2" || name == "metrics" {
		return fmt.Errorf("the name %q is kept for the server's own routes", name)
	}
	return nil
}

// Names returns the names that have at least one version, in order.
func (r Registry) Names() ([]string, error) {
	entries, err := os.ReadDir(r.Dir)
	var names []string
	for _, e := range entries {
		if versions, _ := r.Versions(e.Name()); len(versions) > 0 {
			names = append(names, e.Name())
		}
	}
	return names, err
}

// Versions returns the versions of a name, oldest first.
func (r Registry) Versions(name string) ([]int, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(filepath.Join(r.Dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var versions []int
	for _, e := range entries {
		if v, _ := strconv.Atoi(e.Name()); v > 0 && strconv.Itoa(v) == e.Name() {
			versions = append(versions, v)
		}
	}
	slices.Sort(versions)
	return versions, err
}

// Path returns a version's model folder.
func (r Registry) Path(name string, version int) string {
	return filepath.Join(r.Dir, name, strconv.Itoa(version))
}

const (
	format   = 1
	liveFile = "live.json"
)

// pointer is the content of liveFile.
type pointer struct {
	Format  int   `json:"format"`
	Version int   `json:"version"`
	Earlier []int `json:"earlier,omitempty"` // the versions that were live before, oldest first
	Newest  int   `json:"newest,omitempty"`  // when it was last pruned
}

// previous returns the version that the live one replaced, or 0.
func (p pointer) previous() int {
	if len(p.Earlier) == 0 {
		return 0
	}
	return p.Earlier[len(p.Earlier)-1]
}

func readPointer(dir string) (pointer, error) {
	var p pointer
	path := filepath.Join(dir, liveFile)
	err := jsonfile.Read(path, format, &p)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w in %s", ErrNoLive, dir)
	} else if err == nil && p.Version < 1 {
		err = fmt.Errorf("%s: damaged: it names no version", path)
	}
	return p, err
}

// Live returns the live version of a name. If there is none, the error is [ErrNoLive].
func (r Registry) Live(name string) (int, error) {
	if err := CheckName(name); err != nil {
		return 0, err
	}
	p, err := readPointer(filepath.Join(r.Dir, name))
	return p.Version, err
}

// Previous returns the version that the live one replaced, or 0 if there is none.
func (r Registry) Previous(name string) (int, error) {
	if err := CheckName(name); err != nil {
		return 0, err
	}
	p, err := readPointer(filepath.Join(r.Dir, name))
	return p.previous(), err
}

// Load opens a model folder, or the live version in a name's folder of a registry.
func Load(dir string) (*models.Model, error) {
	p, err := readPointer(dir)
	if err == nil {
		return models.Load(filepath.Join(dir, strconv.Itoa(p.Version)))
	}
	if info, statErr := os.Stat(dir); statErr != nil {
		return nil, statErr
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is a file: expected a model folder, which gaggle models import makes from a file of weights", dir)
	}
	if !errors.Is(err, ErrNoLive) {
		return nil, err
	}
	m, err := models.Load(dir)
	if names, _ := (Registry{dir}).Names(); errors.Is(err, fs.ErrNotExist) && len(names) > 0 {
		return nil, fmt.Errorf("%s is a whole registry: name a model in it, such as %s", dir, filepath.Join(dir, names[0]))
	}
	return m, err
}
