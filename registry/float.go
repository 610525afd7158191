package registry

// A quantized version's source lies apart from it, in DIR/NAME/float/VERSION, since only training needs that.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/models"
)

func (r Registry) floatDir(name string) string { return filepath.Join(r.nameDir(name), "float") }

func (r Registry) floatPath(name string, version int) string {
	return filepath.Join(r.floatDir(name), strconv.Itoa(version))
}

// LoadFloat loads a version to train on from: itself or, if it is quantized, the Float of the rule that stored it.
func (r Registry) LoadFloat(name string, version int) (*models.Model, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	info, err := models.ReadInfo(r.Path(name, version))
	if err != nil {
		return nil, err
	}
	if info.Precision == models.Float32 {
		return models.Load(r.Path(name, version))
	}
	m, err := models.Load(r.floatPath(name, version))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("version %d of %s has no float weights in %s, and %w",
			version, name, r.floatDir(name), models.ErrQuantized)
	}
	return m, err
}

// storeFloat stores the new version's source, before the version appears. It first removes any that a publisher who was
// killed has left under that number.
func (p *publication) storeFloat() error {
	if err := p.pruneFloats(p.name, p.versions); err != nil {
		return err
	}
	if p.rule.Float == nil {
		return nil
	}
	return p.rule.Float.Save(p.floatPath(p.name, p.outcome.Version))
}

// pruneFloats removes the sources of all but some versions. The caller must hold the name's lock.
func (r Registry) pruneFloats(name string, keep []int) error {
	entries, err := os.ReadDir(r.floatDir(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		if version, _ := strconv.Atoi(e.Name()); version > 0 && !slices.Contains(keep, version) {
			err = errors.Join(err, os.RemoveAll(r.floatPath(name, version)))
		}
	}
	return err
}
