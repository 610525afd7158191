package onnx

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

// maxExternalSize bounds one file of external data.
const maxExternalSize = 1 << 38

// An externalFile holds the elements of some tensors.
type externalFile struct {
	data []byte
	// claimed counts the bytes of its tensors so far. If they could share bytes, a small file could fill any memory.
	claimed int
}

// load is the loader of the tensors in a model's own files.
func (f *files) load(t *proto.Tensor) (tensor.Tensor, error) {
	if t.Location != proto.LocationExternal {
		return t.Value()
	}
	dtype, err := t.DataType.DType()
	if err != nil {
		return tensor.Tensor{}, err
	}
	size, err := tensor.ByteSize(dtype, t.Shape())
	if err != nil {
		return tensor.Tensor{}, err
	}
	where := proto.Map(t.External)
	inline := *t
	inline.Raw, err = f.externalBytes(where, size)
	if err != nil {
		return tensor.Tensor{}, fmt.Errorf("external data %q: %w", where["location"], err)
	}
	return inline.Value()
}

func (f *files) externalBytes(where map[string]string, size int) ([]byte, error) {
	offset, err := strconv.Atoi(cmp.Or(where["offset"], "0"))
	if err != nil || offset < 0 {
		return nil, fmt.Errorf("the offset is %q", where["offset"])
	}
	if length := where["length"]; length != "" && length != strconv.Itoa(size) {
		return nil, fmt.Errorf("the length is %q, and the tensor's shape needs %d bytes", length, size)
	}
	file, err := f.externalFile(where["location"])
	if err != nil {
		return nil, err
	}
	if size > len(file.data)-offset {
		return nil, fmt.Errorf("expected %d bytes from offset %d, in a file of %d", size, offset, len(file.data))
	}
	file.claimed += size
	if file.claimed > len(file.data) {
		return nil, fmt.Errorf("its tensors overlap: they take more than the file's %d bytes", len(file.data))
	}
	return file.data[offset:][:size], nil
}

func (f *files) externalFile(location string) (*externalFile, error) {
	path, err := locate(f.model, location)
	if err != nil {
		return nil, err
	}
	if f.external[path] == nil {
		data, err := f.read(path, maxExternalSize)
		if err != nil {
			return nil, err
		}
		f.external[path] = &externalFile{data: data}
	}
	return f.external[path], nil
}

// locate returns the real path of a model's external data, if that is in the model's folder or below it.
// In Hugging Face's cache both are links into a folder of blobs, so it may also lie right beside the real model.
func locate(model, location string) (string, error) {
	outside := fmt.Errorf("it is outside the model's folder, %s", filepath.Dir(model))
	if !filepath.IsLocal(location) {
		return "", outside
	}
	paths := []string{filepath.Join(filepath.Dir(model), location), filepath.Dir(model), model}
	for i, path := range paths {
		absolute, err := filepath.Abs(path)
		if err != nil {
			return "", err
		}
		paths[i], err = filepath.EvalSymlinks(absolute)
		if err != nil {
			return "", err
		}
	}
	data, folder, realModel := paths[0], paths[1], paths[2]
	relative, _ := filepath.Rel(folder, data) // on an error it is "", which is not local
	if !filepath.IsLocal(relative) && filepath.Dir(data) != filepath.Dir(realModel) {
		return "", outside
	}
	return data, nil
}
