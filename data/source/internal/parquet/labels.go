package parquet

import (
	"fmt"
	"io"
	"slices"

	"github.com/gaggle-ml/gaggle/data/source/internal/parquet/internal/columns"
	"github.com/gaggle-ml/gaggle/internal/classes"
)

const (
	maxClasses   = 1 << 20
	maxNameSize  = 4 << 10  // of a label that is text
	maxNamesSize = 64 << 20 // of all of them
)

// A labelReader reads the labels of row groups in turn, and gives a class one number in all files.
type labelReader struct {
	classes []int32 // of the rows so far: numbers, or positions in names

	names     []string // as they were met
	positions map[string]int64
	namesSize int64
	listed    []string // the names that files list as their classes
	first     *file
}

func (r *labelReader) read(g rowGroup) error {
	if g.first == 0 {
		if err := r.begin(g.file); err != nil {
			return err
		}
	}
	values, err := g.Read(g.number, g.label, r.keep)
	if err != nil {
		return err
	}
	limit := int64(maxClasses)
	if g.classNames != nil {
		limit = int64(len(g.classNames))
	}
	for i, value := range values {
		switch {
		case value == columns.Null || value == -1:
			return fmt.Errorf("row %d has no label in the column %q: "+
				"a split whose labels are withheld can be neither trained on nor scored", g.first+i, g.label.Name)
		case value < 0 || value >= limit:
			return fmt.Errorf("row %d has the label %d, expected 0 to %d", g.first+i, value, limit-1)
		case g.classNames != nil:
			value = r.positions[g.classNames[value]]
		}
		r.classes = append(r.classes, int32(value))
	}
	return nil
}

// begin notes the classes that a file lists.
func (r *labelReader) begin(f *file) error {
	if r.first == nil {
		r.first = f
		r.positions = map[string]int64{}
	}
	if f.namesClasses() != r.first.namesClasses() {
		return fmt.Errorf("its classes cannot be matched to those of %s, since only one of the two names them",
			r.first.name)
	}
	for _, name := range f.classNames {
		if _, known := r.positions[name]; !known {
			r.listed = append(r.listed, name)
			r.position(name)
		}
	}
	return nil
}

// keep is the [columns.Keeper] of labels that are text.
func (r *labelReader) keep(from io.Reader, size int64) (int64, error) {
	if size == 0 {
		return columns.Null, nil
	}
	if size > maxNameSize {
		return 0, fmt.Errorf("a label has %d bytes, and the limit is %d", size, maxNameSize)
	}
	if len(r.names) > maxClasses || r.namesSize > maxNamesSize {
		return 0, fmt.Errorf("it has over %d different labels, or %d MiB of them", maxClasses, maxNamesSize>>20)
	}
	name := make([]byte, size)
	_, err := io.ReadFull(from, name)
	return r.position(string(name)), err
}

func (r *labelReader) position(name string) int64 {
	position, ok := r.positions[name]
	if !ok {
		position = int64(len(r.names))
		r.positions[name] = position
		r.names = append(r.names, name)
		r.namesSize += int64(len(name))
	}
	return position
}

// finish returns the class of each row, and the classes' names if they have any. Those that files list keep their
// order. Cells of text follow in order of name, as folders would.
func (r *labelReader) finish() ([]int32, []string) {
	if len(r.names) == 0 {
		return r.classes, nil
	}
	used := make([]bool, len(r.names)) // a dictionary may have entries that no row uses
	for _, position := range r.classes {
		used[position] = true
	}
	var cells []string
	for position, name := range r.names {
		if used[position] {
			cells = append(cells, name)
		}
	}
	slices.Sort(cells)

	names := slices.Concat(r.listed, cells)
	labels, numbers := classes.Merge(names)
	classAt := make([]int32, len(r.names))
	for i, name := range names {
		classAt[r.positions[name]] = int32(numbers[i])
	}
	for i, position := range r.classes {
		r.classes[i] = classAt[position]
	}
	return r.classes, labels
}
