package models

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx"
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
		for _, data := range externalDataNames(name) {
			if _, err := find(data); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return "", err
			}
		}
		return path, nil
	}
	return "", fs.ErrNotExist
}

// externalDataNames returns what Optimum and PyTorch call the external data of an ONNX file.
func externalDataNames(name string) []string { return []string{name + "_data", name + ".data"} }

// isONNXName reports whether a name is an ONNX file's. A model folder's graph does not count.
func isONNXName(name string) bool {
	return hasExtension(name, ".onnx") && !graphFiles.MatchString(name)
}

// onnxFiles returns the names of the ONNX files in a folder.
func onnxFiles(dir string) (names []string) {
	entries, _ := os.ReadDir(dir) // the caller goes on to report a folder that cannot be read
	for _, e := range entries {
		if isONNXName(e.Name()) {
			names = append(names, e.Name())
		}
	}
	return names
}

// openONNX makes a model of an ONNX file. Unless the file is in a repository, find is nil.
func openONNX(path string, find finder, c *OpenConfig) (*Model, error) {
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
	if err := freezeConstants(file.Net); err != nil {
		return nil, err
	}
	_, ours := file.Metadata[metadataKey]
	if !ours && hasFixedBatch(link.Graph(file.Net)) {
		if net, err := freeBatch(file.Net); err == nil {
			file.Net = net
		} else {
			c.noticef("It is opened as a model of tensors, since its batch is fixed and cannot be freed: %v", err)
		}
	}
	var m *Model
	switch {
	case ours:
		m, err = openExported(file)
	case find != nil:
		m, err = guessPublished(file.Net, find, *c)
	default:
		m, err = guessUsage(file.Net, c)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	switch {
	case ours || m.Kind != Classifier || m.Softmax || m.Labels != nil:
	case m.hasOneLogit():
		c.noticef("Its output is taken for the logit of class 1, though any other number would look the same.")
	default:
		c.noticef("Its output is taken for the scores of %d classes, though an embedding would look the same.",
			m.Architecture.Classes)
	}
	return m, nil
}

// guessPublished is guessUsage for a repository's file, whose configuration may give its preprocessing and labels.
func guessPublished(net *nn.Net, find finder, c OpenConfig) (*Model, error) {
	if channels, _ := imageInput(net); channels == 0 {
		return guessUsage(net, &c)
	}
	d, err := describeUsage(find)
	if err == nil {
		err = d.Preprocess.Check()
	}
	switch {
	case err == nil:
		c.Preprocess, err = d.Preprocess.With(c.Preprocess)
		if err != nil {
			return nil, err
		}
	case !errors.Is(err, fs.ErrNotExist):
		c.noticef("warning: the preprocessing that is given beside the ONNX file cannot be followed: %v", err)
	}

	m, err := guessUsage(net, &c)
	if err != nil || m.Kind != Classifier || m.Labels != nil {
		return m, err
	}
	d.Architecture.Classes = m.Architecture.Classes
	if len(d.names) > 0 && len(d.names) != m.Architecture.Classes && len(d.names) != m.ClassCount() {
		c.noticef("warning: %s names %d classes, so the output may not be their scores", configFile, len(d.names))
		return m, nil
	}
	m.Labels, err = d.labels(&c)
	if err != nil {
		return nil, err
	}
	return m, nil
}
