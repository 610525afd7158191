// Package safetensors reads and writes safetensors files, in which PyTorch users share state dicts.
//
// A file is the size of its header as a little-endian number of 8 bytes, the header, and a buffer of the tensors'
// bytes. The header is a JSON object that gives each tensor's type, shape and place in the buffer.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/internal/sized"
)

const (
	prefixSize      = 8           // the bytes that give the header's size
	minHeaderSize   = 2           // of "{}"
	maxHeaderSize   = 100_000_000 // the format's own limit
	bufferAlignment = 8           // the header is padded with spaces to a multiple of this

	metadataKey = "__metadata__" // the one key of the header that is not a tensor's name
)

// dtypeNames has the format's name for each element type.
var dtypeNames = []string{
	tensor.Bool: "BOOL",
	tensor.I8:   "I8",
	tensor.I16:  "I16",
	tensor.I32:  "I32",
	tensor.I64:  "I64",
	tensor.U8:   "U8",
	tensor.U16:  "U16",
	tensor.U32:  "U32",
	tensor.U64:  "U64",
	tensor.F16:  "F16",
	tensor.BF16: "BF16",
	tensor.F32:  "F32",
	tensor.F64:  "F64",
}

// An entry is what the header says of one tensor.
type entry struct {
	DType       string   `json:"dtype"`
	Shape       []int    `json:"shape"`
	DataOffsets [2]int64 `json:"data_offsets"` // where its bytes begin and end, from the start of the buffer

	// These are set by parseHeader.
	name  string
	dtype tensor.DType
}

// ReadFile returns the tensors in a file, by name.
func ReadFile(path string) (map[string]tensor.Tensor, error) {
	return sized.ReadFile(path, func(f *os.File, size int64) (map[string]tensor.Tensor, error) {
		return Read(f, size)
	})
}

// Read returns the tensors in the size bytes that r holds. It checks the header against size before it
// allocates any of them. A header may take up to 100 MB.
func Read(r io.Reader, size int64) (map[string]tensor.Tensor, error) {
	entries, err := readHeader(r, size)
	if err != nil {
		return nil, err
	}
	tensors := make(map[string]tensor.Tensor, len(entries))
	for _, e := range entries {
		data := make([]byte, e.DataOffsets[1]-e.DataOffsets[0])
		if _, err := io.ReadFull(r, data); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", e.name, err)
		}
		if e.dtype == tensor.Bool { // Go's bool must be 0 or 1
			for i, b := range data {
				data[i] = min(b, 1)
			}
		}
		t, err := tensor.FromBytes(e.dtype, e.Shape, data)
		if err != nil {
			return nil, err
		}
		tensors[e.name] = t
	}
	return tensors, nil
}

// readHeader reads up to the buffer. It returns entries that exactly cover the rest of the file, in order.
func readHeader(r io.Reader, fileSize int64) ([]entry, error) {
	text, err := readHeaderText(r, fileSize)
	if err != nil {
		return nil, err
	}
	entries, err := parseHeader(text)
	if err != nil {
		return nil, fmt.Errorf("damaged header: %w", err)
	}
	want, err := checkOffsets(entries)
	if err != nil {
		return nil, fmt.Errorf("damaged header: %w", err)
	}

	found := fileSize - prefixSize - int64(len(text))
	if found < want {
		return nil, fmt.Errorf("truncated: expected %d bytes of tensors, found %d", want, found)
	}
	if found > want {
		return nil, fmt.Errorf("damaged: %d bytes follow the last tensor", found-want)
	}
	return entries, nil
}

// readHeaderText reads the header's size, and returns its JSON.
func readHeaderText(r io.Reader, fileSize int64) ([]byte, error) {
	// The format has no magic number. The brace that opens the header serves as one.
	var start [prefixSize + 1]byte
	if fileSize < int64(len(start)) {
		return nil, fmt.Errorf("not a safetensors file: it has only %d bytes", fileSize)
	}
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint64(start[:prefixSize])
	if start[prefixSize] != '{' || size < minHeaderSize || size > maxHeaderSize {
		return nil, wrongFormat(start[:])
	}
	if int64(size) > fileSize-prefixSize {
		return nil, fmt.Errorf("truncated: the header takes %d bytes, and the file has %d", prefixSize+size, fileSize)
	}

	text := make([]byte, size)
	text[0] = '{'
	if _, err := io.ReadFull(r, text[1:]); err != nil {
		return nil, err
	}
	return text, nil
}

// wrongFormat returns the error for a file that begins with start, which is no header.
func wrongFormat(start []byte) error {
	const (
		zipMagic    = "PK\x03\x04" // torch.save's format since PyTorch 1.6
		pickleMagic = "\x80\x02"   // and before
	)
	if bytes.HasPrefix(start, []byte(zipMagic)) || bytes.HasPrefix(start, []byte(pickleMagic)) {
		return errors.New("not a safetensors file: it looks like the work of torch.save; " +
			"use safetensors.torch.save_file(model.state_dict(), FILE)")
	}
	return errors.New("not a safetensors file: it does not begin with a header")
}

// parseHeader returns a header's entries, in the order of their offsets.
func parseHeader(text []byte) ([]entry, error) {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(text, &raw); err != nil {
		return nil, err
	}
	delete(raw, metadataKey)

	var entries []entry
	for _, name := range slices.Sorted(maps.Keys(raw)) { // sorted, so that a file always gives the same error
		e := entry{name: name}
		if err := json.Unmarshal(raw[name], &e); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		i := slices.Index(dtypeNames, e.DType)
		if i <= 0 { // an empty name finds the zero DType
			return nil, fmt.Errorf("tensor %q has the unsupported type %q", name, e.DType)
		}
		e.dtype = tensor.DType(i)
		entries = append(entries, e)
	}
	slices.SortStableFunc(entries, func(a, b entry) int {
		return slices.Compare(a.DataOffsets[:], b.DataOffsets[:])
	})
	return entries, nil
}

// checkOffsets checks that each entry begins where the one before it ends, and has the size that its type and shape
// call for. It returns the size of the buffer.
func checkOffsets(entries []entry) (int64, error) {
	var next int64
	for _, e := range entries {
		begin, end := e.DataOffsets[0], e.DataOffsets[1]
		size, err := tensor.ByteSize(e.dtype, e.Shape)
		if err != nil || begin != next || end < begin || end-begin != int64(size) {
			return 0, fmt.Errorf("tensor %q, %v%v, cannot lie at bytes %d to %d", e.name, e.dtype, e.Shape, begin, end)
		}
		next = end
	}
	return next, nil
}

// WriteFile writes tensors to a file, which appears whole or not at all.
func WriteFile(path string, tensors map[string]tensor.Tensor) error {
	return atomicfile.Write(path, func(w io.Writer) error { return Write(w, tensors) })
}

// Write writes tensors. The same tensors always give the same bytes.
func Write(w io.Writer, tensors map[string]tensor.Tensor) error {
	// With the widest types first, every tensor is aligned for its type.
	names := slices.SortedFunc(maps.Keys(tensors), func(a, b string) int {
		sizeA, sizeB := tensors[a].DType().Size(), tensors[b].DType().Size()
		if sizeA != sizeB {
			return cmp.Compare(sizeB, sizeA)
		}
		return cmp.Compare(a, b)
	})

	header, err := formatHeader(names, tensors)
	if err != nil {
		return err
	}
	if _, err := w.Write(header); err != nil {
		return err
	}
	for _, name := range names {
		if _, err := w.Write(tensors[name].Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// formatHeader returns everything before a buffer that holds tensors in the order of names.
func formatHeader(names []string, tensors map[string]tensor.Tensor) ([]byte, error) {
	header := map[string]any{
		metadataKey: map[string]string{"format": "pt"}, // the tensors are laid out as PyTorch's are
	}
	var begin int64
	for _, name := range names {
		t := tensors[name]
		if name == metadataKey || t.DType().Size() == 0 {
			return nil, fmt.Errorf("tensor %q has a reserved name or no type", name)
		}
		end := begin + int64(len(t.Bytes()))
		header[name] = entry{
			DType:       dtypeNames[t.DType()],
			Shape:       append([]int{}, t.Shape()...), // a scalar's must be [], not null
			DataOffsets: [2]int64{begin, end},
		}
		begin = end
	}

	text, err := json.Marshal(header)
	if err != nil {
		return nil, err
	}
	for len(text)%bufferAlignment != 0 {
		text = append(text, ' ')
	}
	prefix := binary.LittleEndian.AppendUint64(nil, uint64(len(text)))
	return append(prefix, text...), nil
}
