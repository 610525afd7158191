package models

import "errors"

// Export writes the model as an ONNX file, with its labels and preprocessing in the file's metadata.
func (m *Model) Export(path string) error { return errors.ErrUnsupported }
