package models

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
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
	SHA256 string `json:"sha256"`          // of weightsFile
	Graph  string `json:"graph,omitempty"` // the SHA-256 of the graph's file, unless the architecture is built in
}

// format returns the oldest format whose readers give this model's right answers, so that servers can be upgraded
// after trainers. A reader of format 1 would pass over the keys that format 2 adds.
func (i *Info) format() int {
	p := i.Preprocess
	a := i.Architecture
	_, builtin := a.family()
	switch {
	case i.Kind != Classifier, i.Precision != Float32, i.Softmax, i.hasOneLogit(), p.Bicubic, p.Squash, p.Transformers:
		return 2
	case a.isImported(), builtin && !slices.Contains(reservedNames, a.Name), builtin && a.layerNames() != nil:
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
	stored := manifest{Info: m.Info}
	stored.Architecture = m.architecture()
	stored.Format = stored.format()
	weights, err := m.encodeWeights()
	if err != nil {
		return err
	}
	stored.SHA256 = checksum(weights)

	var graph []byte
	if _, builtin := stored.Architecture.family(); !builtin {
		graph, err = encodeGraph(m.Net, weights)
		if err != nil {
			return err
		}
		stored.Graph = checksum(graph)
	}
	return replaceFiles(dir, &stored, weights, graph)
}

// encodeWeights returns the content of weightsFile.
func (m *Model) encodeWeights() ([]byte, error) {
	weights, err := m.Net.Weights()
	if err != nil {
		return nil, err
	}
	if err := m.Architecture.checkWeights(weights); err != nil {
		return nil, err
	}
	const headerBytes = 256 // for each weight, with room to spare
	var encoded bytes.Buffer
	encoded.Grow(bytesOf(weights) + headerBytes*len(weights)) // or its doubling would take twice the file's size
	err = safetensors.Write(&encoded, m.architecture().libraryNames(weights))
	return encoded.Bytes(), err
}

// replaceFiles writes a folder's files. The new model takes the old one's place when infoFile is replaced.
func replaceFiles(dir string, stored *manifest, weights, graph []byte) error {
	info, err := json.MarshalIndent(stored, "", "  ")
	if err != nil {
		return err
	}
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
	if graph != nil {
		if err := atomicfile.WriteBytes(filepath.Join(dir, stored.graphFile()), graph); err != nil {
			return err
		}
	}
	if err := atomicfile.WriteBytes(next, weights); err != nil {
		return err
	}
	if err := atomicfile.WriteBytes(filepath.Join(dir, infoFile), append(info, '\n')); err != nil {
		return err
	}
	if err := atomicfile.Rename(next, final); err != nil {
		return err
	}
	removeGraphsBut(dir, stored.graphFile())
	return nil
}

// wasCutShort reports whether the last save to a folder replaced infoFile, and left its weights in nextWeightsFile.
func wasCutShort(dir string) bool {
	stored, err := readManifest(dir)
	if err != nil {
		return false
	}
	_, err = readWeights(filepath.Join(dir, nextWeightsFile), stored.SHA256)
	return err == nil
}

// check reports whether the description agrees with itself.
func (i *Info) check() error {
	if !slices.Contains([]Kind{Classifier, ImageModel, TensorModel}, i.Kind) {
		return fmt.Errorf("there is no kind of model called %.40q", string(i.Kind))
	}
	if i.Precision != Float32 && i.Precision != Int8 {
		return fmt.Errorf("there is no precision called %.40q", string(i.Precision))
	}
	if n := len(i.Labels); n > 0 && n != i.ClassCount() {
		return fmt.Errorf("there are %d labels for %d classes", n, i.ClassCount())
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
	if m.Graph != "" && !graphFiles.MatchString(m.graphFile()) {
		return m, fmt.Errorf("%s: expected the graph's checksum, found %.80q", path, m.Graph)
	}
	if m.Format == 1 || m.Graph != "" {
		m.Architecture = m.ownedArchitecture()
	}
	return m, nil
}

// Load reads a model folder, and verifies its files.
func Load(dir string) (*Model, error) { return load(dir, nil) }

// load builds a folder's architecture if that is built in, else the custom module, and else the folder's graph.
func load(dir string, custom nn.Module) (*Model, error) {
	stored, err := readManifest(dir)
	if err != nil {
		return nil, err
	}
	weights, err := readWeights(filepath.Join(dir, weightsFile), stored.SHA256)
	if err != nil {
		// A save may have been cut short.
		next, nextErr := readWeights(filepath.Join(dir, nextWeightsFile), stored.SHA256)
		if nextErr != nil {
			return nil, err
		}
		weights = next
	}

	var m *Model
	hasModule := custom != nil && !stored.Architecture.isImported() && stored.TakesImages() && stored.Precision == Float32
	if stored.Graph != "" && !hasModule {
		m, err = stored.loadGraph(dir, weights)
	} else {
		m, err = build(stored.Info, custom, nn.Config{Weights: stored.Architecture.ownNames(weights)})
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return m, nil
}

// readWeights reads a safetensors file that must have a given checksum.
func readWeights(path, sha string) (map[string]tensor.Tensor, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	weights, formatErr := safetensors.Read(io.TeeReader(f, hash), info.Size())
	if _, err := io.Copy(hash, f); err != nil { // what follows any damage
		return nil, err
	}
	if hex.EncodeToString(hash.Sum(nil)) != sha {
		return nil, wrongChecksum(path)
	}
	if formatErr != nil {
		return nil, fmt.Errorf("%s: %w", path, formatErr)
	}
	return weights, nil
}

func wrongChecksum(path string) error {
	return fmt.Errorf("%s is truncated, damaged or replaced: its SHA-256 checksum is not the one in %s", path, infoFile)
}
