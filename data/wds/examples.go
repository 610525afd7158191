package wds

import (
	"slices"

	"github.com/gaggle-ml/gaggle/data"
)

// Examples returns the samples as images and classes, which f picks out of their fields. The result is
// [data.Sharded]. It has the index's names for the classes, if those are of the field that f takes.
func (d *Dataset) Examples(f Fields) data.Dataset[data.Example] {
	var labels []string
	if d.Describes(f) {
		labels = d.labels
	}
	f = f.withLabels(labels)
	e := exampleView{Dataset: data.Map(d, f.Example), Sharded: d, labels: labels}
	e.encoded = data.Map(d, f.encoded)
	e.classes = data.Map(d, f.class)
	return e
}

type exampleView struct {
	data.Dataset[data.Example]
	data.Sharded
	encoded data.Dataset[data.Encoded]
	classes data.Dataset[int]
	labels  []string // nil if the classes have only numbers
}

func (e exampleView) Labels() []string { return slices.Clone(e.labels) }

func (e exampleView) Encoded() data.Dataset[data.Encoded] { return e.encoded }

func (e exampleView) ClassesOf() data.Dataset[int] { return e.classes }

func (f Fields) class(src *Sample, dst *int) (err error) {
	*dst, err = f.Class(src)
	return err
}

// encoded is like Example, but leaves the image a file.
func (f Fields) encoded(src *Sample, dst *data.Encoded) error {
	image, err := f.ImageField(src)
	if err != nil {
		return err
	}
	dst.Label, err = f.Class(src)
	if err != nil {
		return err
	}
	file, err := image.decompressed()
	if err != nil {
		return src.damaged(image.Name, err)
	}
	dst.File = append(dst.File[:0], file...)
	return nil
}
