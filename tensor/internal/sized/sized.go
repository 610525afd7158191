// Package sized opens files for readers that check a format's claims against the size of the file.
package sized

import (
	"fmt"
	"os"

	"github.com/gaggle-ml/gaggle/tensor"
)

// ReadFile returns the tensors that read finds in a file. An error from read gains the path.
func ReadFile(
	path string, read func(f *os.File, size int64) (map[string]tensor.Tensor, error),
) (map[string]tensor.Tensor, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	tensors, err := read(f, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tensors, nil
}
