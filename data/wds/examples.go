package wds

import (
	"crypto/sha256"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
)

// Examples returns the samples as images and classes, which f picks out of their fields. The result is
// [data.Sharded]. It has the index's names for the classes, if those are of the field that f takes.
func (d *Dataset) Examples(f Fields) data.Dataset[data.Example] {
	e := exampleView{Dataset: data.Map(d, f.Example), Sharded: d}
	e.files = data.Map(d, f.file)
	e.classes = data.Map(d, f.class)
	if d.Describes(f) {
		e.labels = d.labels
	}
	return e
}

type exampleView struct {
	data.Dataset[data.Example]
	data.Sharded
	files   data.Dataset[data.File]
	classes data.Dataset[int]
	labels  []string // nil if the classes have only numbers
}

func (e exampleView) Labels() []string { return slices.Clone(e.labels) }

func (e exampleView) Files() data.Dataset[data.File] { return e.files }

func (e exampleView) ClassesOf() data.Dataset[int] { return e.classes }

func (f Fields) class(src *Sample, dst *int) (err error) {
	*dst, err = f.Class(src)
	return err
}

// file is like Example, but only hashes the image.
func (f Fields) file(src *Sample, dst *data.File) error {
	image, err := f.ImageField(src)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(image.Data)
	dst.Digest = [16]byte(sum[:])
	dst.Label, err = f.Class(src)
	return err
}
