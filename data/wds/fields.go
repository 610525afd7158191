package wds

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/npy"
	"github.com/gaggle-ml/gaggle/vision"
)

// maxClasses bounds a label, so that one stray number does not give a model a huge output layer.
const maxClasses = 1 << 24

// Fields names the fields that hold a sample's image and its label. The errors of its methods are [data.ErrDamaged].
type Fields struct {
	Image string // empty means the first with an image's extension, "png" being preferred to "seg.png"
	Label string // empty means the first there is of cls, cls2, index, inx and id; "json:KEY" is a key of JSON

	names *classNames // for labels that are names; [Dataset.Examples] sets it
}

// Example decodes a sample's image and label. It is the transform of [Dataset.Examples], for [data.Map].
func (f Fields) Example(src *Sample, dst *data.Example) error {
	image, err := f.ImageField(src)
	if err != nil {
		return err
	}
	dst.Label, err = f.Class(src)
	if err != nil {
		return err
	}
	if err := image.decodeImage(&dst.Image); err != nil {
		return src.damaged(image.Name, err)
	}
	return nil
}

// ImageField returns the field that holds a sample's image.
func (f Fields) ImageField(src *Sample) (Field, error) {
	i := f.imageIndex(src.Fields)
	if i < 0 {
		return Field{}, src.missingField("image", f.Image)
	}
	return src.Fields[i], nil
}

// Class returns a sample's label, which may be decimal text, a JSON number or an npy array of one element.
// A key of JSON may also hold a name, which only [Dataset.Examples] can number.
func (f Fields) Class(src *Sample) (int, error) {
	i := f.labelIndex(src.Fields)
	if i < 0 {
		return 0, src.missingField("label", f.Label)
	}
	l, err := f.decodeLabel(src.Fields[i])
	if err != nil {
		return 0, src.damaged(src.Fields[i].Name, err)
	}
	class, err := f.names.number(l)
	if err != nil {
		return 0, src.damaged(src.Fields[i].Name, err)
	}
	return class, nil
}

// imageIndex returns the index of the image in fields, or -1.
func (f Fields) imageIndex(fields []Field) int {
	if f.Image != "" {
		return fieldIndex(fields, fieldName(f.Image))
	}
	best := -1
	for i, field := range fields {
		if hasImageExtension(field.Name) && (best < 0 || imageRank(field.Name) < imageRank(fields[best].Name)) {
			best = i
		}
	}
	return best
}

// imageRank orders a sample's images, the likeliest first. Beside a "jpg", a "seg.png" or a "pgm" is a mask or a depth.
func imageRank(name string) int {
	rank := 0
	if strings.Contains(name, ".") {
		rank++
	}
	if netpbm, _ := path.Match("p?m", extension(name)); netpbm {
		rank += 2
	}
	return rank
}

// labelIndex returns the index of the label in fields, or -1.
func (f Fields) labelIndex(fields []Field) int {
	if f.Label != "" {
		name, _ := f.labelParts()
		return fieldIndex(fields, name)
	}
	for _, name := range integerExts {
		if i := fieldIndex(fields, name); i >= 0 {
			return i
		}
	}
	return -1
}

// fieldIndex returns the index of the field with a name, gzipped or not, or -1.
func fieldIndex(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(f Field) bool {
		return f.Name == name || strings.TrimSuffix(f.Name, ".gz") == name
	})
}

// canBeImage reports whether a field of that name is the image of a sample that has no better one.
func (f Fields) canBeImage(name string) bool { return f.imageIndex([]Field{{Name: name}}) == 0 }

// canBeLabel reports whether a field of that name is the label of a sample that has no better one.
func (f Fields) canBeLabel(name string) bool { return f.labelIndex([]Field{{Name: name}}) == 0 }

// recordedLabel returns the name that an index records for the label's field. It is empty for the usual one, cls.
func (f Fields) recordedLabel() string {
	switch name, key := f.labelParts(); {
	case key != "":
		return name + ":" + key
	case name != integerExts[0]:
		return name
	}
	return ""
}

// isLabel reports whether the field whose classes an index records is f's label.
func (f Fields) isLabel(recorded string) bool {
	return f.recordedLabel() == Fields{Label: recorded}.recordedLabel()
}

// impliedClasses returns one more than a sample's label, or 0 if that is missing, bad or a name.
func (f Fields) impliedClasses(s *Sample) int {
	var tally labelTally
	tally.add(f, s)
	return tally.numbered
}

// missingField returns the error for a sample that has no field for a role, with arguments as for describeMissing.
func (s *Sample) missingField(role, name string) error {
	return data.Damaged(fmt.Errorf("shard %s, key %s: %s", s.Shard, s.Key, describeMissing(role, name, s.Fields)))
}

// describeMissing says that none of fields has a role, "image" or "label". The name is that which the user gave for
// the field, if any.
func describeMissing(role, name string, fields []Field) string {
	wanted := strings.TrimSpace(role + " field " + name)
	return fmt.Sprintf("there is no %s among the fields %s", wanted, strings.Join(fieldNames(fields), ", "))
}

func (f Field) decodeImage(dst *vision.Image) error {
	content, err := f.decompressed()
	if err != nil {
		return err
	}
	return vision.Decode(dst, content)
}

// decodeClass decodes the field as a label.
func (f Field) decodeClass() (int, error) {
	content, err := f.decompressed()
	if err != nil {
		return 0, err
	}
	var value float64
	if extension(f.Name) == "npy" {
		value, err = npyScalar(content)
	} else {
		value, err = parseNumber(content)
	}
	if err != nil {
		return 0, err
	}
	return classNumber(value)
}

func classNumber(value float64) (int, error) {
	if value != math.Trunc(value) || value < 0 || value >= maxClasses {
		return 0, fmt.Errorf("a label is a whole number from 0 to %d, found %v", maxClasses-1, value)
	}
	return int(value), nil
}

// parseNumber parses a decimal integer or a JSON number.
func parseNumber(text []byte) (float64, error) {
	integer, err := parseInteger(text)
	if err == nil {
		return float64(integer), nil
	}
	var number *float64 // stays nil for JSON's null
	if json.Unmarshal(bytes.TrimPrefix(text, bom), &number) != nil || number == nil {
		return 0, err // which says what a label should be
	}
	return *number, nil
}

// npyScalar returns the only element of an npy file.
func npyScalar(file []byte) (float64, error) {
	t, err := npy.Decode(file)
	if err != nil {
		return 0, err
	}
	if t.Len() != 1 {
		return 0, fmt.Errorf("a label is one number, found %v", t)
	}

	switch t.DType() {
	case tensor.Bool, tensor.U8:
		return float64(t.Bytes()[0]), nil
	case tensor.U16:
		return firstValue[uint16](t)
	case tensor.U32:
		return firstValue[uint32](t)
	case tensor.U64:
		return firstValue[uint64](t)
	case tensor.I8:
		return firstValue[int8](t)
	case tensor.I16:
		return firstValue[int16](t)
	case tensor.I32:
		return firstValue[int32](t)
	case tensor.I64:
		return firstValue[int64](t)
	case tensor.F16:
		values, err := tensor.Values[tensor.Float16](t)
		if err != nil {
			return 0, err
		}
		return float64(values[0].Float32()), nil
	case tensor.F32:
		return firstValue[float32](t)
	}
	return firstValue[float64](t)
}

// A numeric is an element type that converts directly to a float64.
type numeric interface {
	int8 | int16 | int32 | int64 | uint16 | uint32 | uint64 | float32 | float64
}

// firstValue returns the first element of a tensor of Ts.
func firstValue[T numeric](t tensor.Tensor) (float64, error) {
	values, err := tensor.Values[T](t)
	if err != nil {
		return 0, err
	}
	return float64(values[0]), nil
}
