// Package safetensors reads and writes safetensors files, in which PyTorch users share state dicts.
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
)

const (
	maxHeader   = 100_000_000 // the format's own limit
	metadataKey = "__metadata__"
)

var dtypeNames = []string{
	tensor.Bool: "BOOL",
	tensor.I8:   "I8", tensor.I16: "I16", tensor.I32: "I32", tensor.I64: "I64",
	tensor.U8: "U8", tensor.U16: "U16", tensor.U32: "U32", tensor.U64: "U64",
	tensor.F16: "F16", tensor.BF16: "BF16", tensor.F32: "F32", tensor.F64: "F64",
}

type entry struct {
	DType   string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`

	name  string
	dtype tensor.DType
}

// ReadFile returns the tensors in a file, by name.
func ReadFile(path string) (map[string]tensor.Tensor, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	tensors, err := Read(f, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return tensors, nil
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
		data := make([]byte, e.Offsets[1]-e.Offsets[0])
		if _, err := io.ReadFull(r, data); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", e.name, err)
		}
		if e.dtype == tensor.Bool { // Go's bool has only two values
			for i, b := range data {
				data[i] = min(b, 1)
			}
		}
		if tensors[e.name], err = tensor.FromBytes(e.dtype, e.Shape, data); err != nil {
			return nil, err
		}
	}
	return tensors, nil
}

// readHeader returns entries that exactly cover the rest of the file, in order.
func readHeader(r io.Reader, size int64) ([]entry, error) {
	var start [9]byte
	if size < int64(len(start)) {
		return nil, fmt.Errorf("not a safetensors file: it has only %d bytes", size)
	}
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(start[:])
	switch plausible := start[8] == '{' && length >= 2 && length <= maxHeader; {
	case !plausible && (bytes.HasPrefix(start[:], []byte("PK\x03\x04")) || bytes.HasPrefix(start[:], []byte("\x80\x02"))):
		return nil, errors.New("not a safetensors file: it looks like the work of torch.save; use safetensors.torch.save_file(model.state_dict(), FILE)")
	case !plausible:
		return nil, errors.New("not a safetensors file: it does not begin with a header")
	case int64(length) > size-8:
		return nil, fmt.Errorf("truncated: the header takes %d bytes, and the file has %d", length+8, size)
	}
	text := append(make([]byte, 0, length), '{')[:length]
	if _, err := io.ReadFull(r, text[1:]); err != nil {
		return nil, err
	}
	entries, end, err := parseHeader(text)
	if err != nil {
		return nil, fmt.Errorf("damaged header: %w", err)
	}
	if found := size - 8 - int64(length); end > found {
		return nil, fmt.Errorf("truncated: expected %d bytes of tensors, found %d", end, found)
	} else if end < found {
		return nil, fmt.Errorf("damaged: %d bytes follow the last tensor", found-end)
	}
	return entries, nil
}

func parseHeader(text []byte) (entries []entry, end int64, err error) {
	var raw map[string]json.RawMessage
	if err := json.Unmarshal(text, &raw); err != nil {
		return nil, 0, err
	}
	delete(raw, metadataKey)
	for _, name := range slices.Sorted(maps.Keys(raw)) {
		e := entry{name: name}
		if err := json.Unmarshal(raw[name], &e); err != nil {
			return nil, 0, fmt.Errorf("tensor %q: %w", name, err)
		}
		i := slices.Index(dtypeNames, e.DType)
		if i <= 0 {
			return nil, 0, fmt.Errorf("tensor %q has the unsupported type %q", name, e.DType)
		}
		e.dtype = tensor.DType(i)
		entries = append(entries, e)
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return slices.Compare(a.Offsets[:], b.Offsets[:]) })
	for _, e := range entries {
		size, err := tensor.ByteSize(e.dtype, e.Shape)
		if err != nil || e.Offsets[0] != end || e.Offsets[1] < end || e.Offsets[1]-end != int64(size) {
			return nil, 0, fmt.Errorf("tensor %q, %v%v, cannot lie at bytes %d to %d", e.name, e.dtype, e.Shape, e.Offsets[0], e.Offsets[1])
		}
		end = e.Offsets[1]
	}
	return entries, end, nil
}

// WriteFile writes tensors to a file, which appears whole or not at all.
func WriteFile(path string, tensors map[string]tensor.Tensor) error {
	return atomicfile.Write(path, func(w io.Writer) error { return Write(w, tensors) })
}

// Write writes tensors. The same tensors always give the same bytes.
func Write(w io.Writer, tensors map[string]tensor.Tensor) error {
	// With the widest types first, every tensor is aligned.
	names := slices.SortedFunc(maps.Keys(tensors), func(a, b string) int {
		return cmp.Or(tensors[b].DType().Size()-tensors[a].DType().Size(), cmp.Compare(a, b))
	})
	header, end := map[string]any{metadataKey: map[string]string{"format": "pt"}}, int64(0)
	for _, name := range names {
		t := tensors[name]
		if name == metadataKey || t.DType().Size() == 0 {
			return fmt.Errorf("tensor %q has a reserved name or no type", name)
		}
		next := end + int64(len(t.Bytes()))
		header[name] = entry{DType: dtypeNames[t.DType()], Shape: append([]int{}, t.Shape()...), Offsets: [2]int64{end, next}}
		end = next
	}
	text, err := json.Marshal(header)
	if err != nil {
		return err
	}
	text = append(text, "       "[:-len(text)&7]...)
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)); err != nil {
		return err
	}
	for _, name := range names {
		if _, err := w.Write(tensors[name].Bytes()); err != nil {
			return err
		}
	}
	return nil
}
