package wds

import (
	"slices"

	"github.com/gaggle-ml/gaggle/data"
)

// Examples returns the samples as images and classes, which f picks out of their fields. The result is
// [data.Sharded]. It has the index's names for the classes, if those are of the field that f takes.
func (d *Dataset) Examples(f Fields) data.Dataset[data.Example] {
	e := exampleView{Dataset: data.Map(d, f.Example), Sharded: d, files: data.Map(d, f.file)}
	if d.Describes(f) {
		e.labels = d.labels
	}
	return e
}

type exampleView struct {
	data.Dataset[data.Example]
	data.Sharded
	files  data.Dataset[data.File]
	labels []string // nil if the classes have only numbers
}

func (e exampleView) Labels() []string { return slices.Clone(e.labels) }

func (e exampleView) Files() data.Dataset[data.File] { return e.files }

// file is like Example, but leaves the image as it is stored.
func (f Fields) file(src *Sample, dst *data.File) error {
	image, err := f.ImageField(src)
	if err != nil {
		return err
	}
	dst.Content = append(dst.Content[:0], image.Data...)
	dst.Label, err = f.Class(src)
	return err
}
