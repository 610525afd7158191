package wds

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/npy"
	"github.com/gaggle-ml/gaggle/vision"
)

// maxClasses keeps a stray number from sizing a model.
const maxClasses = 1 << 24

// Fields names the fields that hold a sample's image and its label. The errors of its methods are [data.ErrDamaged].
type Fields struct {
	Image string // empty means the first with an image's extension, "png" being preferred to "seg.png"
	Label string // empty means the first there is of cls, cls2, index, inx and id
}

// Example decodes a sample's image and label. It is a transform for [data.Map].
func (f Fields) Example(src *Sample, dst *data.Example) error {
	image, err := f.ImageField(src)
	if err != nil {
		return err
	}
	if dst.Label, err = f.Class(src); err != nil {
		return err
	}
	if err := image.decodeImage(&dst.Image); err != nil {
		return src.damaged(image.Name, err)
	}
	return nil
}

// ImageField returns the field that holds a sample's image.
func (f Fields) ImageField(src *Sample) (Field, error) {
	i := f.image(src.Fields)
	if i < 0 {
		return Field{}, src.lacks("image", f.Image)
	}
	return src.Fields[i], nil
}

// Class returns a sample's label, which may be decimal text, a JSON number or an npy array of one element.
func (f Fields) Class(src *Sample) (int, error) {
	i := f.label(src.Fields)
	if i < 0 {
		return 0, src.lacks("label", f.Label)
	}
	class, err := src.Fields[i].class()
	if err != nil {
		return 0, src.damaged(src.Fields[i].Name, err)
	}
	return class, nil
}

// image returns the place of the image among fields, or -1.
func (f Fields) image(fields []Field) int {
	if f.Image != "" {
		return find(fields, fieldName(f.Image))
	}
	if i := slices.IndexFunc(fields, func(f Field) bool { return slices.Contains(imageExts, f.Name) }); i >= 0 {
		return i
	}
	return slices.IndexFunc(fields, func(f Field) bool { return slices.Contains(imageExts, extension(f.Name)) })
}

// label returns the place of the label among fields, or -1.
func (f Fields) label(fields []Field) int {
	if f.Label != "" {
		return find(fields, fieldName(f.Label))
	}
	for _, name := range integerExts {
		if i := find(fields, name); i >= 0 {
			return i
		}
	}
	return -1
}

// isLabel reports whether the field that an index names, or the usual one if it names none, is f's label.
func (f Fields) isLabel(field string) bool { return f.recorded() == (Fields{Label: field}).recorded() }

// recorded returns how an index names the label's field.
func (f Fields) recorded() string {
	if name := fieldName(f.Label); name != integerExts[0] {
		return name
	}
	return ""
}

// find returns the place of the field with a name, gzipped or not, or -1.
func find(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(f Field) bool { return f.Name == name || strings.TrimSuffix(f.Name, ".gz") == name })
}

func (s *Sample) lacks(role, name string) error {
	return data.Damaged(fmt.Errorf("shard %s, key %s: %s", s.Shard, s.Key, lacking(role, name, s.Fields)))
}

func lacking(role, name string, fields []Field) string {
	return fmt.Sprintf("there is no %s among the fields %s", strings.TrimSpace(role+" field "+name), strings.Join(names(fields), ", "))
}

func names(fields []Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}

func (f Field) decodeImage(dst *vision.Image) error {
	content, err := f.content()
	if err != nil {
		return err
	}
	return vision.Decode(dst, content)
}

func (f Field) class() (int, error) {
	content, err := f.content()
	if err != nil {
		return 0, err
	}
	var value float64
	if extension(f.Name) == "npy" {
		if value, err = scalar(content); err != nil {
			return 0, err
		}
	} else if n, err := parseInteger(content); err == nil {
		value = float64(n)
	} else if value, err = jsonNumber(content, err); err != nil {
		return 0, err
	}
	if value != math.Trunc(value) || value < 0 || value >= maxClasses {
		return 0, fmt.Errorf("a label is a whole number from 0 to %d, found %v", maxClasses-1, value)
	}
	return int(value), nil
}

// jsonNumber returns the number that text holds, or else the given error.
func jsonNumber(text []byte, otherwise error) (float64, error) {
	var n *float64
	if json.Unmarshal(bytes.TrimPrefix(text, bom), &n) != nil || n == nil {
		return 0, otherwise
	}
	return *n, nil
}

// scalar returns the only element of an npy file.
func scalar(file []byte) (float64, error) {
	t, err := npy.Decode(file)
	if err != nil {
		return 0, err
	} else if t.Len() != 1 {
		return 0, fmt.Errorf("a label is one number, found %v", t)
	}
	if half, err := tensor.Values[tensor.Float16](t); err == nil {
		return float64(half[0].Float32()), nil
	} else if t.DType() == tensor.Bool {
		return float64(t.Bytes()[0]), nil
	}
	return cmp.Or(first[int8](t), first[int16](t), first[int32](t), first[int64](t), first[uint8](t), first[uint16](t),
		first[uint32](t), first[uint64](t), first[float32](t), first[float64](t)), nil
}

// first returns the first element of t, or 0 if that is not a T.
func first[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64](t tensor.Tensor) float64 {
	if values, err := tensor.Values[T](t); err == nil {
		return float64(values[0])
	}
	return 0
}
