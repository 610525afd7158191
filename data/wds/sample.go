package wds

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/tensor/npy"
	"github.com/gaggle-ml/gaggle/vision"
)

// maxGunzipped bounds a ".gz" field once it is decompressed.
const maxGunzipped = 256 << 20

// The extensions of each type of field. Those of integers are in order of preference as a label.
var (
	integerExts = []string{"cls", "cls2", "index", "inx", "id"}
	textExts    = []string{"txt", "text", "transcript"}
	jsonExts    = []string{"json", "jsn"}
)

// A Sample is the adjacent files of a shard that share a key.
//
// Files that lie apart make separate samples, and a repeated field makes its sample damaged. Folders, links, hidden
// files, names without a dot and paths that begin with a name like __meta__ are part of no sample.
type Sample struct {
	Key    string // their path, up to the first dot of its last part
	Shard  string // a path, or a URL without its password or query
	Fields []Field
}

// A Field is one file of a sample.
type Field struct {
	Name string // what follows the key and its dot, in lower case: "jpg" or "seg.png"
	Data []byte
}

// Get returns the content of a field.
func (s *Sample) Get(name string) ([]byte, bool) {
	name = fieldName(name)
	for _, f := range s.Fields {
		if f.Name == name {
			return f.Data, true
		}
	}
	return nil, false
}

// addField appends an empty field. Its Data keeps the capacity of the field that was last in that place.
func (s *Sample) addField(name string) *Field {
	n := len(s.Fields)
	s.Fields = slices.Grow(s.Fields, 1)[:n+1]
	f := &s.Fields[n]
	f.Name = name
	f.Data = f.Data[:0]
	return f
}

// wrap adds the names of the shard, the sample and a field to an error.
func (s *Sample) wrap(field string, err error) error {
	return fmt.Errorf("shard %s, key %s, field %s: %w", s.Shard, s.Key, field, err)
}

// damaged is like wrap, for a fault of the sample itself, which a loader may then skip.
func (s *Sample) damaged(field string, err error) error { return data.Damaged(s.wrap(field, err)) }

// fieldName returns a user's name for a field as Field.Name has it. It drops a leading dot, which wids writes.
func fieldName(name string) string { return strings.ToLower(strings.TrimPrefix(name, ".")) }

// hasField reports whether one of fields has exactly that name.
func hasField(fields []Field, name string) bool {
	return slices.ContainsFunc(fields, func(f Field) bool { return f.Name == name })
}

func fieldNames(fields []Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}

// Decode returns the value of a field, by its last extension. A final ".gz" is unwrapped first.
//
//	img image, or see vision.HasImageExtension     *vision.Image
//	cls cls2 index inx id                          int
//	txt text transcript                            string
//	json jsn                                       what encoding/json makes of it
//	npy                                            tensor.Tensor
//	any other                                      []byte, which may be Data itself
func (f Field) Decode() (any, error) {
	content, err := f.decompressed()
	if err != nil {
		return nil, err
	}

	var value any
	ext := extension(f.Name)
	switch {
	case hasImageExtension(f.Name):
		image := new(vision.Image)
		err = vision.Decode(image, content)
		value = image
	case slices.Contains(integerExts, ext):
		value, err = parseInteger(content)
	case slices.Contains(textExts, ext):
		value = string(content)
	case slices.Contains(jsonExts, ext):
		err = json.Unmarshal(bytes.TrimPrefix(content, bom), &value)
	case ext == "npy":
		value, err = npy.Decode(content)
	default:
		value = content
	}
	if err != nil {
		return nil, err
	}
	return value, nil
}

// extension returns the part of a field's name that tells its format.
func extension(name string) string {
	name = strings.TrimSuffix(name, ".gz")
	return name[strings.LastIndexByte(name, '.')+1:]
}

// hasImageExtension reports whether a field's name says that it holds an image.
func hasImageExtension(name string) bool {
	ext := extension(name)
	return ext == "img" || ext == "image" || vision.HasImageExtension("."+ext)
}

// decompressed returns the field's Data, decompressed if its name ends in "gz".
func (f Field) decompressed() ([]byte, error) {
	if f.Name != "gz" && !strings.HasSuffix(f.Name, ".gz") {
		return f.Data, nil
	}

	// Measuring first costs a second pass, and spares the memory that a decompression bomb would take.
	z, err := gzip.NewReader(bytes.NewReader(f.Data))
	if err != nil {
		return nil, fmt.Errorf("gunzip: %w", err)
	}
	size, err := io.Copy(io.Discard, io.LimitReader(z, maxGunzipped+1))
	if err != nil {
		return nil, fmt.Errorf("gunzip: %w", err)
	}
	if size > maxGunzipped {
		return nil, fmt.Errorf("it unpacks to more than the limit of %d MiB", maxGunzipped>>20)
	}

	if err := z.Reset(bytes.NewReader(f.Data)); err != nil {
		return nil, err
	}
	content := make([]byte, size)
	_, err = io.ReadFull(z, content)
	return content, err
}

func parseInteger(text []byte) (int, error) {
	n, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil {
		return 0, fmt.Errorf("expected a whole number, found %.40q", text)
	}
	return n, nil
}
