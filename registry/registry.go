// Package registry keeps the versions of named models in a folder, and knows which one is live.
//
// DIR/NAME/VERSION is a model folder, numbered from 1 and never changed. DIR/NAME/live.json names the live
// version, and is replaced whole, under a lock. So readers need no lock, and a writer that is killed at any
// moment leaves a good version live. Any number of processes may share a registry.
package registry

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/models"
)

// A Registry is a folder of models. The first Publish makes it.
type Registry struct {
	Dir string
}

// ErrNoLive means that no version of a name is live.
var ErrNoLive = errors.New("no live model")

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`)

// CheckName returns an error if a model may not have a name. The name is used as a folder and as a path in URLs.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("the name %q is not valid: "+
			"expected up to 64 letters, digits, dots, dashes and underscores, beginning with a letter or digit", name)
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
	entries, err := os.ReadDir(r.nameDir(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var versions []int
	for _, e := range entries {
		// Only the spelling that Path gives counts, so not "01" or "+1".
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

// nameDir returns the folder that holds a name's versions and its pointer.
func (r Registry) nameDir(name string) string { return filepath.Join(r.Dir, name) }

// lock waits to become the only writer of a name's folder, which it makes if need be.
func (r Registry) lock(ctx context.Context, name string) (unlock func(), err error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	return atomicfile.Lock(ctx, r.nameDir(name))
}

// lockLive takes the lock of a name that has a live version, and reads its pointer.
func (r Registry) lockLive(ctx context.Context, name string) (live pointer, unlock func(), err error) {
	// This comes before the lock, which would make a folder for a mistyped name.
	if _, err := r.Live(name); err != nil {
		return live, nil, err
	}
	unlock, err = r.lock(ctx, name)
	if err != nil {
		return live, nil, err
	}
	live, err = readPointer(r.nameDir(name))
	if err != nil {
		unlock()
		return live, nil, err
	}
	return live, unlock, nil
}

// Live returns the live version of a name. If there is none, the error is [ErrNoLive].
func (r Registry) Live(name string) (int, error) {
	if err := CheckName(name); err != nil {
		return 0, err
	}
	p, err := readPointer(r.nameDir(name))
	return p.Version, err
}

// Previous returns the version that the live one replaced, or 0 if there is none.
func (r Registry) Previous(name string) (int, error) {
	if err := CheckName(name); err != nil {
		return 0, err
	}
	p, err := readPointer(r.nameDir(name))
	return p.previous(), err
}

// Load opens a model folder, or the live version in a name's folder of a registry.
func Load(dir string) (*models.Model, error) {
	live, pointerErr := readPointer(dir)
	if pointerErr == nil {
		return models.Load(filepath.Join(dir, strconv.Itoa(live.Version)))
	}

	info, err := os.Stat(dir)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is a file: "+
			"expected a model folder, which gaggle models import makes from a file of weights", dir)
	}
	if !errors.Is(pointerErr, ErrNoLive) {
		return nil, pointerErr
	}

	m, err := models.Load(dir)
	if errors.Is(err, fs.ErrNotExist) {
		if names, _ := (Registry{Dir: dir}).Names(); len(names) > 0 {
			example := filepath.Join(dir, names[0])
			return nil, fmt.Errorf("%s is a whole registry: name a model in it, such as %s", dir, example)
		}
	}
	return m, err
}
