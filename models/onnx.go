package models

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// imported is the architecture of a model that came from an ONNX file, but for its classes.
var imported = Architecture{Name: "onnx", Library: "onnx"}

func (a Architecture) isImported() bool { return a.Library == imported.Library }

// A repository keeps its ONNX file under this name, at its top or in the folder "onnx".
const plainONNXFile = "model.onnx"

// findONNX returns the path of a repository's ONNX file, once any external data is beside it.
func findONNX(find finder) (string, error) {
	for _, name := range []string{plainONNXFile, "onnx/" + plainONNXFile} {
		path, err := find(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return "", err
		}
		for _, data := range []string{name + "_data", name + ".data"} { // as Optimum and PyTorch name it
			if _, err := find(data); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return "", err
			}
		}
		return path, nil
	}
	return "", fs.ErrNotExist
}

// loneONNX returns the path of the only ONNX file in a folder, or "". A model folder's graph does not count.
func loneONNX(dir string) string {
	entries, _ := os.ReadDir(dir) // the caller goes on to report a folder that cannot be read
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return !hasExtension(e.Name(), ".onnx") || graphFiles.MatchString(e.Name())
	})
	if len(entries) != 1 {
		return ""
	}
	return filepath.Join(dir, entries[0].Name())
}

// openPublishedONNX is openONNX for a repository's file. The configuration beside it may give its labels, and for a
// built-in architecture, its preprocessing.
func openPublishedONNX(spec, path string, find finder, c OpenConfig) (*Model, error) {
	if d, err := describe(spec, find); err == nil {
		c.Preprocess = d.Preprocess
		c.Preprocess.Resize = max(d.Preprocess.Resize, d.Preprocess.Crop)
	}
	m, err := openONNX(path, &c)
	if err != nil || m.Kind != Classifier || m.Labels != nil {
		return m, err
	}
	var config struct {
		Names map[int]string `json:"id2label"`
	}
	_, _ = readConfig(find, configFile, &config) // without it, the classes have only numbers
	if len(config.Names) == m.Architecture.Classes {
		for class := range m.Architecture.Classes {
			m.Labels = append(m.Labels, config.Names[class])
		}
	}
	return m, nil
}

// openONNX makes a model of an ONNX file.
func openONNX(path string, c *OpenConfig) (*Model, error) {
	if c.Architecture != "" && c.Architecture != imported.Name {
		return nil, fmt.Errorf("%s is an ONNX file, and a %s was asked for", path, c.Architecture)
	}
	if isLFSPointer(path) {
		return nil, fmt.Errorf("%s is only a pointer to the model: run git lfs pull", filepath.Base(path))
	}
	file, err := onnx.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var m *Model
	if _, ours := file.Metadata[metadataKey]; ours {
		m, err = openExported(file)
	} else {
		m, err = guessUsage(file.Net, c)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// guessUsage makes a model of a network from elsewhere, whose kind is told from its graph.
func guessUsage(net *nn.Net, c *OpenConfig) (*Model, error) {
	tensors := Info{Architecture: imported, Kind: TensorModel}
	channels, side := imageInput(net)
	if channels == 0 {
		return fromNet(tensors, net)
	}
	usual := vision.ImageNet()
	if channels == 1 {
		usual = families[convNetName].preprocess()
	}
	usual, err := usual.With(vision.Preprocess{Crop: max(side, 0)})
	if err != nil { // the side is that of no image
		return fromNet(tensors, net)
	}
	p, err := usual.With(c.Preprocess)
	if err != nil {
		return nil, err
	}

	info := Info{Architecture: imported, Kind: ImageModel, Preprocess: p}
	if g := link.Graph(net); mayGiveScores(g) || c.Labels != nil {
		info.Kind = Classifier
		info.Softmax = lastOperation(g) == graph.Softmax
		info.Labels = c.Labels
	}
	m, err := fromNet(info, net)
	if errors.Is(err, errImageSize) && c.Preprocess.Crop == 0 {
		c.noticef("It is opened as a model of tensors, since no size of image was given, and %v", err)
		return fromNet(tensors, net)
	}
	if err != nil {
		return nil, err
	}
	c.noticeAssumed(p)
	return m, nil
}

// imageInput returns the channels and the side of a network's only input, or zeros unless that can take one square
// image. The side may be graph.Unknown.
func imageInput(net *nn.Net) (channels, side int) {
	inputs := link.Graph(net).Inputs
	if len(inputs) != 1 || inputs[0].Node.DType != tensor.F32 || len(inputs[0].Node.Shape) != 4 {
		return 0, 0
	}
	shape := inputs[0].Node.Shape
	side = max(shape[2], shape[3])
	if !fits(shape, []int{1, shape[1], side, side}) || shape[1] != 1 && shape[1] != 3 {
		return 0, 0
	}
	return shape[1], side
}

// fits reports whether a shape, in which sizes may be free, admits another.
func fits(free, shape []int) bool {
	return slices.EqualFunc(free, shape, func(a, b int) bool { return a == graph.Unknown || a == b })
}

// mayGiveScores reports whether a graph's only output is a vector for each image, which looks like scores of
// exclusive classes. An embedding ends in a layer norm or a tanh, and scores of independent labels in a sigmoid.
func mayGiveScores(g *graph.Graph) bool {
	if len(g.Outputs) != 1 {
		return false
	}
	out := g.Outputs[0].Node
	if out.DType != tensor.F32 || len(out.Shape) != 2 || !fits(out.Shape[:1], []int{1}) || out.Shape[1] == 1 {
		return false
	}
	return !slices.Contains([]graph.Op{graph.LayerNorm, graph.Tanh, graph.Sigmoid}, lastOperation(g))
}

// lastOperation returns what computes the values of a graph's first output, past any that only pass them on.
func lastOperation(g *graph.Graph) graph.Op {
	passOn := []graph.Op{graph.Reshape, graph.Squeeze, graph.Gather, graph.Slice, graph.Cast, graph.Dropout}
	n := g.Outputs[0].Node
	for slices.Contains(passOn, n.Op) {
		n = n.In[0]
	}
	return n.Op
}
