package onnx

import (
	"errors"
	"fmt"
	"os"

	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/onnx/internal/proto"
	"github.com/gaggle-ml/gaggle/tensor"
)

// maxFileSize is the most that a protocol buffer can hold. Larger models keep their weights as external data.
const maxFileSize = 1 << 31

// ReadFile reads an ONNX file, and any external data, which must lie in the file's folder or below it.
// If the model uses operators that are not supported, the error lists them all.
//
// The Net's weights are the file's float initializers, under their names. Half floats become float32,
// except as inputs and outputs.
//
// Some operators have restrictions:
//
//   - Loops and sequences are unrolled, so their counts and positions must follow from constants and fixed sizes. A
//     sequence cannot be an input or an output.
//   - If the condition of an If depends on the inputs, both branches are computed. Both must succeed, and give the same
//     ranks.
//   - ZipMap gives a matrix of probabilities, with a column for each class. Classes must be integers.
//   - Dropout must be in inference mode. MaxPool gives no indices, and Einsum takes no diagonals.
//   - Attention takes a softcap or a mask, but not both.
//   - Resize with align_corners needs sizes, or scales that give whole ones. The standard and ONNX Runtime disagree on
//     the rest.
//
// A batch that is fixed at 1 takes any number of rows, and stays fixed if the model is written again. External data may
// be reached through links, and in Hugging Face's cache may be a blob beside the model's own.
//
// # Quantised files
//
// A Conv, Gemm or MatMul multiplies integers if its input has one scale, and its weights have one or one for each
// output. Either may be int8 or uint8, with any zero point. A depthwise Conv's input may have a scale for each channel.
// The sums are exact, and may have up to 32,768 terms.
//
// All else is computed in float32, and rounded wherever the file says. So is a product of two activations, and one with
// 16-bit values or with scales for blocks. A ConvInteger that is no such layer is exact up to 2²⁴.
//
// Of the domain com.microsoft, it reads QuantizeLinear, DequantizeLinear, QGemm, and the QLinear forms of Add, Mul,
// Sigmoid, LeakyRelu, Softmax, Concat, AveragePool and GlobalAveragePool.
func ReadFile(path string) (*Model, error) {
	files := newFiles(path)
	defer files.free()
	return readFile(files, files.load)
}

// A loader returns the elements of a tensor. They need only last until the Net is made.
type loader func(*proto.Tensor) (tensor.Tensor, error)

func readFile(files *files, load loader) (*Model, error) {
	data, err := files.read(files.model, maxFileSize)
	if err != nil {
		return nil, err
	}
	m, err := files.decode(data, load)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", files.model, err)
	}
	return m, nil
}

// decode makes a model of a file's bytes, which it changes.
func (f *files) decode(data []byte, load loader) (*Model, error) {
	var m proto.Model
	if err := proto.Decode(data, &m); err != nil {
		return nil, fmt.Errorf("not an ONNX file, or a damaged one: %w", err)
	}
	if m.Graph == nil || len(m.Opsets) == 0 {
		return nil, errors.New("not an ONNX file, or a damaged one: it lacks a graph or an opset")
	}
	g, weights, err := importGraph(&m, load)
	if err != nil {
		return nil, err
	}
	net, err := link.FillNet(g, weights, f.releaser(weights))
	if err != nil {
		return nil, err
	}
	return &Model{Net: net.(*nn.Net), Metadata: proto.Map(m.Metadata)}, nil
}

// files holds the bytes of a model's files while it is read. Large ones lie outside the heap, so that they can be
// given back before a plan packs the weights, and not when the collector next runs.
type files struct {
	model    string // its path
	blocks   []*memory.Block
	external map[string]*externalFile // by real path
}

func newFiles(model string) *files { return &files{model: model, external: map[string]*externalFile{}} }

// read returns the bytes of a file. They last until free is called.
func (f *files) read(path string, limit int64) ([]byte, error) {
	info, err := os.Stat(path) // opening a pipe would block
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if info.Size() > limit {
		return nil, fmt.Errorf("%s has %d bytes: expected at most %d", path, info.Size(), limit)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	block, err := memory.Map(path, int(info.Size()/4+1))
	if err != nil {
		return nil, err
	}
	f.blocks = append(f.blocks, block)
	data := tensor.Of(block.Floats).Bytes()[:info.Size()]
	if _, err := file.ReadAt(data, 0); err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return data, nil
}

func (f *files) free() {
	for _, block := range f.blocks {
		block.Free()
	}
}
