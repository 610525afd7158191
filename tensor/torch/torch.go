// Package torch reads a model's weights from the files that PyTorch's torch.save writes.
//
// Such a file holds a pickle, which is a program that builds Python objects. This package only notes what the
// program asks for. It executes nothing, and passes over the objects that it does not know.
//
// # Limits
//
// A pickle may take 256 MiB and 2,097,152 steps, and build 524,288 objects. A state dict may lie 16 levels
// deep and hold 65,536 tensors, each with a name of 1,024 bytes and 32 dimensions. Its data may unpack to
// 16 times the size of the file, plus 256 MiB.
package torch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/internal/sized"
)

// The limits in the package comment. A ResNet-152 with Adam's state takes 76,000 steps and 20,000 objects.
const (
	maxPickleSize = 256 << 20 // in bytes
	maxSteps      = 1 << 21   // opcodes that are run, and entries that they copy
	maxObjects    = 1 << 19
	maxStringSize = 1024 // in bytes; a longer string is skipped
	maxDepth      = 16   // of a state dict, in the containers around it
	maxTensors    = 1 << 16
	maxDims       = 32

	// The tensors may take maxExpansion times the size of the file, plus extraBudget bytes.
	maxExpansion = 16
	extraBudget  = 256 << 20
)

// adviceSaveStateDict ends the errors that the user can mend by saving the file again.
const adviceSaveStateDict = "save the weights with torch.save(model.state_dict(), FILE)"

// ReadFile returns the model's state dict in a file, as [Read] does.
func ReadFile(path string) (map[string]tensor.Tensor, error) {
	return sized.ReadFile(path, func(f *os.File, size int64) (map[string]tensor.Tensor, error) {
		return Read(f, size)
	})
}

// Read returns the model's state dict in the size bytes that r holds, in the zip format or the legacy one.
// The names have been through [TrimPrefixes]. The tensors are contiguous and keep their types.
// Those that shared memory when they were saved, such as tied weights, may share it again.
//
// A state dict is a dict with string keys and mostly tensors for values. It may be nested in dicts, lists and
// tuples, but is never taken from an optimizer's state. Among several, Read prefers, in this order:
//
//  1. one that has a weight or a bias, or lies under a usual key such as state_dict, model or net;
//  2. one that is not an average, under a key such as model_ema or swa;
//  3. one under usual keys alone, and then one under any usual key.
//
// A tie is an error that lists the candidates. Only the data of the chosen dict is read.
func Read(r io.ReaderAt, size int64) (map[string]tensor.Tensor, error) {
	const maxFileSize = 1 << 50 // keeps the budget from overflowing
	budget := maxExpansion*min(size, maxFileSize) + extraBudget
	return read(r, size, budget)
}

// read is Read with a budget of bytes for the tensors.
func read(r io.ReaderAt, size, budget int64) (map[string]tensor.Tensor, error) {
	c, err := open(io.NewSectionReader(r, 0, max(size, 0)))
	if err != nil {
		return nil, err
	}
	dict, err := findStateDict(c.root)
	if err != nil {
		return nil, err
	}
	weights, err := c.load(dict, budget)
	if err != nil {
		return nil, err
	}
	return TrimPrefixes(weights), nil
}

// open tells a file's format from its first bytes, and unpickles it. It reads no tensor's data.
func open(r *io.SectionReader) (*checkpoint, error) {
	const sniffSize = 512
	head := make([]byte, sniffSize)
	n, err := r.ReadAt(head, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	head = head[:n]

	switch {
	case isZip(head):
		return openZip(r)
	case isLegacy(head):
		return openLegacy(r)
	}
	return nil, fmt.Errorf("not a PyTorch checkpoint: %s", describeOtherFile(head))
}

// describeOtherFile guesses from its first bytes what was given in place of a checkpoint.
func describeOtherFile(head []byte) string {
	const (
		minCheckpointSize       = 32
		safetensorsHeaderOffset = 8
		gzipMagic               = "\x1f\x8b"
		tarMagic                = "ustar"
		tarMagicOffset          = 257
	)
	text := bytes.TrimLeft(head, "\ufeff \t\r\n") // past a byte order mark and white space
	switch {
	case bytes.HasPrefix(head, []byte("version https://git-lfs")):
		return "it is a Git LFS pointer; fetch the file with git lfs pull"
	case bytes.HasPrefix(text, []byte("<")):
		return "it is an HTML or XML page, which a failed download may have left"
	case len(head) == 0:
		return "it is empty"
	case len(head) < minCheckpointSize:
		return fmt.Sprintf("it has only %d bytes, and may be truncated", len(head))
	case head[safetensorsHeaderOffset] == '{':
		return "it looks like a safetensors file"
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		return "it is compressed with gzip; unpack it first"
	case len(head) > tarMagicOffset && bytes.HasPrefix(head[tarMagicOffset:], []byte(tarMagic)):
		return "it is a tar archive; unpack it, or if PyTorch 0.1 wrote it, load it in PyTorch and " + adviceSaveStateDict
	case head[0] == opProto:
		return "it is a plain pickle; " + adviceSaveStateDict
	}
	return "it does not begin as the files of torch.save do"
}
