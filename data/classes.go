package data

import (
	"context"
	"fmt"
)

// ClassesOf returns the class of each of a dataset's samples, in the same order, and as cheaply as they can be had.
// Folders, HDF5 files and their subsets read nothing, and shards decode no image. So a sample whose image is damaged
// may still have a class. A dataset of a type from outside this module is read in full.
func ClassesOf(d Dataset[Example]) Dataset[int] {
	if isOwn(d) {
		switch d := d.(type) {
		case subset[Example]:
			return subset[int]{ClassesOf(d.of), d.rows}
		case sharded[Example]:
			return ClassesOf(d.Dataset)
		case classList:
			return listedClasses{d}
		case interface{ ClassesOf() Dataset[int] }:
			return d.ClassesOf()
		}
	}
	return Map(d, func(e *Example, class *int) error {
		*class = e.Label
		return nil
	})
}

// A classList is a dataset that keeps its classes in memory.
type classList interface {
	Len() int
	Class(i int) int
}

type listedClasses struct{ classList }

func (l listedClasses) Read(_ context.Context, i int, class *int) error {
	if i < 0 || i >= l.Len() {
		return fmt.Errorf("there is no sample %d among %d", i, l.Len())
	}
	*class = l.Class(i)
	return nil
}
