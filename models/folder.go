package models

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

const (
	newestFormat = 2
	infoFile     = "model.json"
	weightsFile  = "model.safetensors"
	// Two files cannot be replaced at once. New weights wait under this name until infoFile names their checksum.
	nextWeightsFile = ".next.safetensors"
)

// manifest is the content of infoFile.
type manifest struct {
	Format int `json:"format"`
	Info
	SHA256 string `json:"sha256"`
}

// format returns the oldest format whose readers give this model's right answers, so that servers can be upgraded
// after trainers. A reader of format 1 would pass over the keys that format 2 adds.
func (i *Info) format() int {
	p := i.Preprocess
	if i.Kind != Classifier || i.Softmax || p.Bicubic || p.Squash || p.Transformers || i.Architecture.layerNames() != nil {
		return 2
	}
	return 1
}

func checksum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// Save writes the model to a folder, which it makes if need be. If it is killed or fails, the folder opens as
// either this model or the one that was there before. One process may save to a folder at a time.
func (m *Model) Save(dir string) error {
	if err := m.checkNet(); err != nil {
		return err
	}
	if err := m.check(); err != nil {
		return err
	}
	weights, err := m.finiteWeights()
	if err != nil {
		return err
	}
	var encoded bytes.Buffer
	if err := safetensors.Write(&encoded, m.Architecture.libraryNames(weights)); err != nil {
		return err
	}
	text, err := json.MarshalIndent(manifest{m.format(), m.Info, checksum(encoded.Bytes())}, "", "  ")
	if err != nil {
		return err
	}
	return replaceFiles(dir, append(text, '\n'), encoded.Bytes())
}

// replaceFiles writes a folder's two files. The new model takes the old one's place when infoFile is replaced.
func replaceFiles(dir string, info, weights []byte) error {
	if err := atomicfile.MkdirAll(dir); err != nil {
		return err
	}
	next := filepath.Join(dir, nextWeightsFile)
	final := filepath.Join(dir, weightsFile)
	if wasCutShort(dir) { // the weights of the model that is there must move out of the way first
		if err := atomicfile.Rename(next, final); err != nil {
			return err
		}
	}
	if err := atomicfile.WriteBytes(next, weights); err != nil {
		return err
	}
	if err := atomicfile.WriteBytes(filepath.Join(dir, infoFile), info); err != nil {
		return err
	}
	return atomicfile.Rename(next, final)
}

// wasCutShort reports whether the last save to a folder replaced infoFile, and left its weights in nextWeightsFile.
func wasCutShort(dir string) bool {
	stored, err := readManifest(dir)
	if err != nil {
		return false
	}
	_, err = readChecked(filepath.Join(dir, nextWeightsFile), stored.SHA256)
	return err == nil
}

// check reports whether the description agrees with itself.
func (i *Info) check() error {
	if n := len(i.Labels); n > 0 && n != i.Architecture.Classes {
		return fmt.Errorf("there are %d labels for %d classes", n, i.Architecture.Classes)
	}
	for _, s := range i.Seen {
		if s.Tainted < 0 || s.Rows < 0 {
			return fmt.Errorf("the record of data seen is not valid: %d rows, and %d tainted", s.Rows, s.Tainted)
		}
	}
	if !i.TakesImages() {
		return nil
	}
	return i.Preprocess.Check()
}

// ReadInfo reads a model folder's description, and not its weights.
func ReadInfo(dir string) (Info, error) {
	m, err := readManifest(dir)
	return m.Info, err
}

func readManifest(dir string) (manifest, error) {
	var m manifest
	path := filepath.Join(dir, infoFile)
	err := jsonfile.Read(path, newestFormat, &m)
	if errors.Is(err, fs.ErrNotExist) {
		return m, fmt.Errorf("%s is not a model folder: %w", dir, err)
	}
	if err != nil {
		return m, err
	}
	if err := m.check(); err != nil {
		return m, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// Load reads a model folder, and verifies its weights.
func Load(dir string) (*Model, error) { return load(dir, nil) }

// load builds a folder's architecture if that is built in, and else the custom module.
func load(dir string, custom nn.Module) (*Model, error) {
	stored, err := readManifest(dir)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, weightsFile)
	encoded, err := readChecked(path, stored.SHA256)
	if err != nil {
		// A save may have been cut short.
		next, nextErr := readChecked(filepath.Join(dir, nextWeightsFile), stored.SHA256)
		if nextErr != nil {
			return nil, err
		}
		encoded = next
	}
	weights, err := safetensors.Read(bytes.NewReader(encoded), int64(len(encoded)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	m, err := build(stored.Info, custom, nn.Config{Weights: stored.Architecture.ownNames(weights)})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return m, nil
}

// readChecked reads a file that must have a given checksum.
func readChecked(path, sha string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err == nil && checksum(data) != sha {
		return nil, fmt.Errorf("%s is truncated, damaged or replaced: its SHA-256 checksum is not the one in %s",
			path, infoFile)
	}
	return data, err
}
