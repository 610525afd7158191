package registry

// This file recognises the repeat of a Publish that was killed.

import (
	"crypto/sha256"
	"encoding/json"
	"io"
	"maps"
	"os"
	"path/filepath"
)

// manifestFile describes the model in a version's folder.
const manifestFile = "model.json"

// wasCutShort reports whether a version holds the same model as dir, and has never been live though nothing stood in
// its way.
func (p *publication) wasCutShort(version int, dir string) bool {
	if version <= p.live.Version || p.holds.find(version) != nil {
		return false
	}
	verdict, err := readVerdict(p.Path(p.name, version))
	if err != nil || len(verdict.Reasons) > 0 || verdict.Inputs != p.rule.Inputs {
		return false
	}
	stored, err := modelChecksums(p.Path(p.name, version))
	if err != nil {
		return false
	}
	candidate, err := modelChecksums(dir)
	return err == nil && maps.Equal(stored, candidate)
}

// modelChecksums returns the SHA-256 of each file of a version, by name, less what publishing it added.
func modelChecksums(dir string) (map[string]string, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	sums := map[string]string{}
	for _, f := range files {
		if f.Name() == verdictFile {
			continue
		}
		h := sha256.New()
		if err := copyUndated(h, filepath.Join(dir, f.Name())); err != nil {
			return nil, err
		}
		sums[f.Name()] = string(h.Sum(nil))
	}
	return sums, nil
}

// copyUndated writes a file of a version to w, without the time of its publication.
func copyUndated(w io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if filepath.Base(path) != manifestFile {
		_, err := io.Copy(w, f)
		return err
	}

	var manifest map[string]json.RawMessage
	if err := json.NewDecoder(f).Decode(&manifest); err != nil {
		return err
	}
	delete(manifest, "published")
	return json.NewEncoder(w).Encode(manifest)
}
