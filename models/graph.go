package models

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// errImageSize means that a graph cannot run on the images that its model's Preprocess makes.
var errImageSize = errors.New("it cannot take images")

// graphFiles matches the names of a model folder's graphs. Each is named by its checksum, so that a new one can be
// written while the old one is still in use.
var graphFiles = regexp.MustCompile(`^graph-[0-9a-f]{16}\.onnx$`)

func (s *manifest) graphFile() string { return fmt.Sprintf("graph-%.16s.onnx", s.Graph) }

// encodeGraph returns the content of a graph's file, given that of weightsFile, which it refers to.
func encodeGraph(net *nn.Net, weights []byte) ([]byte, error) {
	const prefix = 8 // the bytes that give the size of the header
	start := prefix + int(binary.LittleEndian.Uint64(weights))
	var header map[string]struct {
		Offsets [2]int `json:"data_offsets"`
	}
	if err := json.Unmarshal(weights[prefix:start], &header); err != nil {
		return nil, err
	}
	offsets := map[string]int{}
	for name, entry := range header {
		offsets[name] = start + entry.Offsets[0]
	}
	return link.EncodeStored(link.Graph(net), weightsFile, offsets)
}

// hasGraphOf reports whether m would be saved with the folder's graph.
func (s *manifest) hasGraphOf(m *Model) bool {
	weights, err := m.encodeWeights()
	if err != nil {
		return false
	}
	data, err := encodeGraph(m.Net, weights)
	return err == nil && checksum(data) == s.Graph
}

// loadGraph makes a model of a folder's graph.
func (s *manifest) loadGraph(dir string, weights map[string]tensor.Tensor) (*Model, error) {
	data, err := os.ReadFile(filepath.Join(dir, s.graphFile()))
	if err != nil {
		return nil, err
	}
	if checksum(data) != s.Graph {
		return nil, wrongChecksum(s.graphFile())
	}
	g, err := link.DecodeStored(data, weights)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.graphFile(), err)
	}
	return fromGraph(s.Info, g, weights)
}

// removeGraphsBut removes the graphs of the models that a folder held before. One that stays does no harm.
func removeGraphsBut(dir, keep string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.Name() != keep && graphFiles.MatchString(e.Name()) {
			_ = os.Remove(filepath.Join(dir, e.Name()))
		}
	}
}

// fromGraph returns a model that has no module: one from an ONNX file, or a network whose source is not at hand.
func fromGraph(info Info, g *graph.Graph, weights map[string]tensor.Tensor) (*Model, error) {
	if err := info.Architecture.checkWeights(weights); err != nil {
		return nil, err
	}
	net, err := link.NewNet(g, weights)
	if err != nil {
		return nil, err
	}
	dropCopy(weights)
	return fromNet(info, net.(*nn.Net))
}

// fromNet returns a model of a network that was read as a graph. A classifier's free sizes are fixed by Preprocess.
func fromNet(info Info, net *nn.Net) (*Model, error) {
	m := &Model{Info: info, Net: net}
	m.Precision = precisionOf(link.Graph(net))
	if m.Kind == Classifier {
		if err := m.checkImageInput(); err != nil {
			return nil, err
		}
		if g := link.Graph(net); len(g.Outputs) != 1 || len(g.Outputs[0].Node.Shape) != 2 {
			return nil, fmt.Errorf("the model is %w: expected one output, with a vector an image", ErrNotClassifier)
		}
		var err error
		m.Net, err = net.WithInput(m.Preprocess.Shape())
		if err != nil {
			return nil, fmt.Errorf("%w of shape %v: %w", errImageSize, m.Preprocess.Shape(), err)
		}
		m.Architecture.Classes = cmp.Or(m.Architecture.Classes, graph.Size(m.Net.Output()))
	}
	if err := m.checkNet(); err != nil {
		return nil, err
	}
	if err := m.check(); err != nil {
		return nil, err
	}
	return m, nil
}

// checkImageInput reports whether the Net's only input admits what Preprocess makes of an image.
func (m *Model) checkImageInput() error {
	if err := m.Preprocess.Check(); err != nil {
		return err
	}
	channels, side := imageInput(m.Net)
	if channels == 0 {
		return errors.New("the model has preprocessing, but its input is not one image")
	}
	if takes, made := []int{channels, side, side}, m.Preprocess.Shape(); !graph.Admits(takes, made) {
		return fmt.Errorf("%w of shape %v: its graph is for %v", errImageSize, made, takes)
	}
	return nil
}
