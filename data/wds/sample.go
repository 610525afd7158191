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

// maxGunzipped bounds a ".gz" field once it is unwrapped.
const maxGunzipped = 256 << 20

var (
	imageExts   = []string{"jpg", "jpeg", "png", "webp", "bmp", "gif", "tif", "tiff", "img", "image"}
	integerExts = []string{"cls", "cls2", "index", "inx", "id"}
	textExts    = []string{"txt", "text", "transcript"}
	jsonExts    = []string{"json", "jsn"}
)

// A Sample is the adjacent files of a shard that share a key.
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

// fieldName also accepts a name as wids spells it.
func fieldName(name string) string { return strings.ToLower(strings.TrimPrefix(name, ".")) }

// damaged blames a field of the sample.
func (s *Sample) damaged(field string, err error) error {
	return data.Damaged(fmt.Errorf("shard %s, key %s, field %s: %w", s.Shard, s.Key, field, err))
}

// Decode returns the value of a field, by its last extension. A final ".gz" is unwrapped first.
//
//	jpg jpeg png webp bmp gif tif tiff img image   *vision.Image
//	cls cls2 index inx id                          int
//	txt text transcript                            string
//	json jsn                                       what encoding/json makes of it
//	npy                                            tensor.Tensor
//	any other                                      []byte, which may be Data itself
func (f Field) Decode() (any, error) {
	content, err := f.content()
	if err != nil {
		return nil, err
	}
	var value any = content
	switch ext := extension(f.Name); {
	case slices.Contains(imageExts, ext):
		image := new(vision.Image)
		value, err = image, vision.Decode(image, content)
	case slices.Contains(integerExts, ext):
		value, err = parseInteger(content)
	case slices.Contains(textExts, ext):
		value = string(content)
	case slices.Contains(jsonExts, ext):
		value = nil
		err = json.Unmarshal(bytes.TrimPrefix(content, bom), &value)
	case ext == "npy":
		value, err = npy.Decode(content)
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

// content returns the field's data, unwrapped.
func (f Field) content() ([]byte, error) {
	if f.Name != "gz" && !strings.HasSuffix(f.Name, ".gz") {
		return f.Data, nil
	}
	// Measuring first costs a second pass, and spares the memory that a bomb would take.
	z, err := gzip.NewReader(bytes.NewReader(f.Data))
	if err != nil {
		return nil, fmt.Errorf("gunzip: %w", err)
	}
	size, err := io.Copy(io.Discard, io.LimitReader(z, maxGunzipped+1))
	if err != nil {
		return nil, fmt.Errorf("gunzip: %w", err)
	} else if size > maxGunzipped {
		return nil, fmt.Errorf("it unpacks to more than the limit of %d MiB", maxGunzipped>>20)
	}
	content := make([]byte, size)
	if err = z.Reset(bytes.NewReader(f.Data)); err == nil {
		_, err = io.ReadFull(z, content)
	}
	return content, err
}

func parseInteger(text []byte) (int, error) {
	n, err := strconv.Atoi(string(bytes.TrimSpace(text)))
	if err != nil {
		return 0, fmt.Errorf("expected a whole number, found %.40q", text)
	}
	return n, nil
}
