package models

import (
	"encoding/json"
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/onnx"
	"github.com/gaggle-ml/gaggle/vision"
)

// metadataKey is the entry of an ONNX file's metadata that holds a usage, as JSON.
const metadataKey = "gaggle"

// A usage is what an exported file says of how to use its graph.
type usage struct {
	Format     int               `json:"format"`
	Kind       Kind              `json:"kind,omitempty"`
	Softmax    bool              `json:"softmax,omitempty"`
	Preprocess vision.Preprocess `json:"preprocess,omitzero"`
	Labels     []string          `json:"labels,omitempty"`
}

// Export writes the model as an ONNX file, by [onnx.WriteFile]. Its labels and preprocessing go in the file's
// metadata, where [Open] finds them again.
func (m *Model) Export(path string) error {
	if err := m.checkNet(); err != nil {
		return err
	}
	if err := m.check(); err != nil {
		return err
	}
	text, err := json.Marshal(usage{1, m.Kind, m.Softmax, m.Preprocess, m.Labels})
	if err != nil {
		return err
	}
	return onnx.WriteFile(path, &onnx.Model{Net: m.Net, Metadata: map[string]string{metadataKey: string(text)}})
}

// openExported makes a model of a file that Export wrote.
func openExported(file *onnx.Model) (*Model, error) {
	var u usage
	if err := jsonfile.Decode([]byte(file.Metadata[metadataKey]), 1, &u); err != nil {
		return nil, fmt.Errorf("its metadata %q: %w", metadataKey, err)
	}
	info := Info{Architecture: imported, Kind: u.Kind, Softmax: u.Softmax, Preprocess: u.Preprocess, Labels: u.Labels}
	return fromNet(info, file.Net)
}
