package onnx

import (
	"errors"
	"io"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
)

// maxMessageSize is protobuf's limit. Tests lower it.
var maxMessageSize = math.MaxInt32

var errTooLarge = errors.New("the graph and its constants may take up to 2 GiB, apart from the weights")

// WriteFile writes a model in the standard operators of opset 20, with the inputs and outputs of its Net's signature.
// The file appears whole or not at all. If it would take over 2 GiB, which is protobuf's limit, the weights are first
// written beside it, under its name with ".data" added.
func WriteFile(path string, m *Model) error {
	if m == nil || m.Net == nil {
		return errors.New("the model has no Net")
	}
	weights, err := m.Net.Weights()
	if err != nil {
		return err
	}
	e := newExporter(link.Graph(m.Net))
	file, err := e.export()
	if err != nil {
		return err
	}
	for _, n := range e.from.Nodes {
		if p := n.Param(); p != nil {
			file.Graph.Initializers = append(file.Graph.Initializers, proto.TensorOf(p.Name, weights[p.Name]))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(m.Metadata)) {
		file.Metadata = append(file.Metadata, proto.Entry{Key: key, Value: m.Metadata[key]})
	}

	pieces, size := proto.Encode(file)
	if size > maxMessageSize {
		if err := moveData(file.Graph.Initializers, path+".data"); err != nil {
			return err
		}
		pieces, size = proto.Encode(file)
	}
	if size > maxMessageSize {
		return errTooLarge
	}
	return writePieces(path, pieces)
}

// moveData writes the elements of tensors to a file, and leaves a reference to it in their place.
func moveData(tensors []proto.Tensor, path string) error {
	const alignment = 64
	var pieces [][]byte
	offset := 0
	for i := range tensors {
		t := &tensors[i]
		size := len(t.Raw)
		padding := make([]byte, -size&(alignment-1))
		pieces = append(pieces, t.Raw, padding)
		referTo(t, filepath.Base(path), offset, size)
		offset += size + len(padding)
	}
	return writePieces(path, pieces)
}

// referTo says that a tensor's elements are in a part of another file.
func referTo(t *proto.Tensor, file string, offset, size int) {
	t.Raw = nil
	t.Location = proto.LocationExternal
	t.External = []proto.Entry{
		{Key: "location", Value: file},
		{Key: "offset", Value: strconv.Itoa(offset)},
		{Key: "length", Value: strconv.Itoa(size)},
	}
}

func writePieces(path string, pieces [][]byte) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		for _, piece := range pieces {
			if _, err := w.Write(piece); err != nil {
				return err
			}
		}
		return nil
	})
}
