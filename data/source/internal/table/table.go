// Package table reads a CSV, TSV or JSON Lines table of image files and their labels.
package table

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/gaggle-ml/gaggle/data/folder"
)

// Extensions are those of the tables that are looked for in a folder.
var Extensions = []string{".csv", ".tsv", ".jsonl", ".ndjson"}

// A Table lists image files, whose paths start at the top of its file system.
type Table struct {
	fsys fs.FS
	rows []row
}

type row struct {
	line               int // on which it begins
	file, label, split string
	fault              string // what is wrong with its form, if anything
}

// A Problem is what is wrong with the row that begins on a line.
type Problem struct {
	Line int
	Text string
}

// Read reads a table that lies at the top of a file system. It fails if none of the table's files is there.
// The function isSplit knows the names of splits.
func Read(fsys fs.FS, name string, c Columns, isSplit func(name string) bool) (*Table, error) {
	text, err := readText(fsys, name)
	if err != nil {
		return nil, err
	}
	rows, err := parse(name, text, c)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, errors.New("it has no rows")
	}
	t := &Table{fsys, rows}
	if !slices.ContainsFunc(rows, func(r row) bool { return t.checkFile(r.file) == "" }) {
		return nil, fmt.Errorf("line %d: %s, and no other row's file is there: paths start at the table's folder",
			rows[0].line, t.checkFile(rows[0].file))
	}
	t.splitByFolder(isSplit)
	return t, nil
}

// wholeFloat matches a whole number as pandas writes those of a column with gaps, or a spreadsheet shows them.
// Three zeros may be thousands, so those stay.
var wholeFloat = regexp.MustCompile(`^(\d+)[.,](?:00?|0{4,})$`)

// newRow makes a row of the text of its cells.
func newRow(line int, file, label, split string) row {
	r := row{line: line, label: strings.TrimSpace(label), split: strings.ToLower(strings.TrimSpace(split))}
	if file = strings.TrimSpace(file); file != "" {
		r.file = path.Clean(strings.ReplaceAll(file, `\`, "/"))
	}
	if number := wholeFloat.FindStringSubmatch(r.label); number != nil {
		r.label = number[1]
	}
	return r
}

// splitByFolder gives a table with no splits of its own those of the folders that its files lie in, if all lie in one
// that is named after a split, and not after their class.
func (t *Table) splitByFolder(isSplit func(name string) bool) {
	top := func(r row) string {
		folder, _, _ := strings.Cut(r.file, "/")
		return strings.ToLower(folder)
	}
	for _, r := range t.rows {
		if r.split != "" || r.file != "" && !isSplit(top(r)) || strings.EqualFold(top(r), r.label) {
			return
		}
	}
	for i, r := range t.rows {
		t.rows[i].split = top(r)
	}
}

// Splits returns the names of the table's splits, in lower case and in order.
func (t *Table) Splits() []string {
	var splits []string
	for _, r := range t.rows {
		if r.split != "" {
			splits = append(splits, r.split)
		}
	}
	slices.Sort(splits)
	return slices.Compact(splits)
}

// Images returns the sound rows of a split, or of the whole table if that is "", and a problem for each other.
func (t *Table) Images(split string) (images []folder.Entry, problems []Problem) {
	first := make(map[string]row, len(t.rows)) // of each file
	for _, r := range t.rows {
		earlier, repeated := first[r.file]
		if !repeated {
			first[r.file] = r
		}

		wanted := split == "" || r.split == split
		var problem string
		switch {
		case r.fault != "":
			problem = r.fault
		case r.split == "" && split != "":
			problem = "the split is empty"
		case repeated && r.file != "" && (wanted || earlier.split == split):
			problem = fmt.Sprintf("%q is repeated from line %d", r.file, earlier.line)
		case !wanted:
			continue
		default:
			problem = cmp.Or(t.checkFile(r.file), checkLabel(r.label))
		}

		if problem != "" {
			problems = append(problems, Problem{r.line, problem})
		} else {
			images = append(images, folder.Entry{Path: r.file, Class: r.label})
		}
	}
	return images, problems
}

// checkFile says why a file cannot be read, or returns "".
func (t *Table) checkFile(name string) string {
	if name == "" {
		return "the file's name is empty"
	}
	info, err := fs.Stat(t.fsys, name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Sprintf("the file %q is missing", name)
	case err != nil:
		return fmt.Sprintf("the file %q cannot be read: %v", name, cmp.Or(errors.Unwrap(err), err))
	case !info.Mode().IsRegular():
		return fmt.Sprintf("%q is not a file", name)
	}
	return ""
}

// checkLabel says why a label names no class, or returns "".
func checkLabel(label string) string {
	switch {
	case label == "":
		return "the label is empty"
	case label == "#N/A" || strings.EqualFold(label, "NaN"):
		return fmt.Sprintf("the label is %s, which stands for an empty cell", label)
	case strings.ContainsFunc(label, unicode.IsControl): // a misplaced quote may have joined rows
		return fmt.Sprintf("the label %.60q has a line break or another control character", label)
	}
	return ""
}

// Doubt names the first two labels that differ only in letter case, which may be a slip. It returns "" if none do.
func (t *Table) Doubt() string {
	first := map[string]row{}
	for _, r := range t.rows {
		key := strings.ToLower(r.label)
		earlier, ok := first[key]
		if !ok {
			first[key] = r
		} else if earlier.label != r.label {
			return fmt.Sprintf("%q on line %d and %q on line %d differ only in letter case, and are two classes",
				earlier.label, earlier.line, r.label, r.line)
		}
	}
	return ""
}
