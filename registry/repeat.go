package registry

// This file recognises the repeat of a Publish that was killed.

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/file/sha"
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
		path := filepath.Join(dir, f.Name())
		switch f.Name() {
		case verdictFile:
		case manifestFile:
			sums[f.Name()], err = undatedChecksum(path)
		default:
			sums[f.Name()], err = sha.OfFile(path)
		}
		if err != nil {
			return nil, err
		}
	}
	return sums, nil
}

// undatedChecksum returns the SHA-256 of a version's manifest, without the time of its publication.
func undatedChecksum(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	var manifest map[string]json.RawMessage
	if err := json.Unmarshal(text, &manifest); err != nil {
		return "", err
	}
	delete(manifest, "published")
	text, err = json.Marshal(manifest)
	if err != nil {
		return "", err
	}
	return sha.Of(bytes.NewReader(text))
}
