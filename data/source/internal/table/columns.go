package table

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// ErrNoFiles means that a table has no column of files.
var ErrNoFiles = errors.New("--image-field names the column of files")

// Columns names the columns to read. Letter case, spaces and underscores do not matter.
type Columns struct {
	File  string // empty means file_name, or else file
	Label string // empty means label
}

// A layout has the index in a header of each column that is read, or -1.
type layout struct{ file, label, split int }

// find looks the columns up in a header.
func (c Columns) find(header []string) layout {
	return layout{
		file:  index(header, c.fileNames()),
		label: index(header, c.labelNames()),
		split: index(header, []string{"split"}),
	}
}

func (c Columns) fileNames() []string {
	if c.File != "" {
		return []string{c.File}
	}
	return []string{"file_name", "file"}
}

func (c Columns) labelNames() []string {
	if c.Label != "" {
		return []string{c.Label}
	}
	return []string{"label"}
}

// check returns an error unless a header has exactly one column of files and one of labels.
func (c Columns) check(header []string) error {
	at := c.find(header)
	switch {
	case at.file < 0:
		return fmt.Errorf("there is no column %s among %s: %w",
			strings.Join(c.fileNames(), " or "), list(header), ErrNoFiles)
	case at.label < 0:
		return fmt.Errorf("there is no column %s among %s: --label-field names the column of labels",
			c.labelNames()[0], list(header))
	}
	for _, i := range []int{at.file, at.label, at.split} {
		if i >= 0 && slices.Contains(header[i+1:], header[i]) {
			return fmt.Errorf("two columns are named %q", header[i])
		}
	}
	return nil
}

// row makes a row of cells that are laid out as the header is. Those that it lacks are empty.
func (at layout) row(line int, cells []string) row {
	cell := func(i int) string {
		if i < 0 || i >= len(cells) {
			return ""
		}
		return cells[i]
	}
	return newRow(line, cell(at.file), cell(at.label), cell(at.split))
}

// index returns the index in a header of the first of some names that it has, or -1. The very spelling is preferred.
func index(header, names []string) int {
	for _, name := range names {
		if i := slices.Index(header, name); i >= 0 {
			return i
		}
		want := fold(name)
		if i := slices.IndexFunc(header, func(column string) bool { return fold(column) == want }); i >= 0 {
			return i
		}
	}
	return -1
}

// fold returns a column's name in lower case, without spaces or underscores.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// list quotes the names in a header, for a message.
func list(header []string) string {
	const most = 40
	var names []string
	for _, name := range filled(header) {
		names = append(names, fmt.Sprintf("%.60q", name))
	}
	if len(names) > most {
		names = append(names[:most], fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(names, ", ")
}

// filled returns the cells that are not blank.
func filled(cells []string) []string { return slices.DeleteFunc(slices.Clone(cells), isBlank) }

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
