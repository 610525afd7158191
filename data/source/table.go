package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/data/internal/disk"
	"github.com/gaggle-ml/gaggle/data/source/internal/table"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/classes"
)

// isTableName reports whether a file that the user names is meant for a table. Excel's "Unicode Text" ends in .txt, and
// a workbook counts so that the error says what to do with it.
func isTableName(name string) bool {
	return hasExtension(name, table.Extensions...) || hasExtension(name, ".txt", ".xlsx", ".xls", ".ods")
}

// A tableFile is a table at the top of a folder, or the reason why it lists no images.
type tableFile struct {
	*table.Table
	path string // for messages
	err  error
}

func (d *Dataset) readTable(fsys fs.FS, dir, name string) tableFile {
	t := tableFile{path: disk.Join(dir, name)}
	columns := table.Columns{File: d.config.Fields.Image, Label: d.config.Fields.Label}
	t.Table, t.err = table.Read(fsys, name, columns, d.isSplit)
	if t.err != nil {
		t.err = fmt.Errorf("%s: %w", t.path, t.err)
	}
	return t
}

func (d *Dataset) openTable(_ context.Context, file string) error {
	dir, name := filepath.Split(file)
	dir = filepath.Clean(dir)
	return d.useTables(disk.FS(dir), dir, []tableFile{d.readTable(disk.FS(dir), dir, name)})
}

// tablesIn returns the names of the tables that may label a folder's images: metadata.csv and its like, and those that
// are named after a split.
func (d *Dataset) tablesIn(fsys fs.FS) (metadata, splits []string) {
	_, files := entriesOf(fsys, ".")
	for _, name := range files {
		switch {
		case !hasExtension(name, table.Extensions...):
		case strings.EqualFold(name, "metadata"+path.Ext(name)):
			metadata = append(metadata, name)
		case d.splitOfFile(name) != "":
			splits = append(splits, name)
		}
	}
	return metadata, splits
}

// findTables returns the tables to read of those in a folder. If none lists images, it returns the first one's reason
// as unrelated.
func (d *Dataset) findTables(fsys fs.FS, dir string) (tables []tableFile, unrelated, err error) {
	metadata, splits := d.tablesIn(fsys)
	for _, names := range [][]string{splits, metadata} {
		read := map[string]tableFile{}
		for _, name := range names {
			read[name] = d.readTable(fsys, dir, name)
		}
		if !slices.ContainsFunc(names, func(name string) bool { return read[name].err == nil }) {
			if len(names) > 0 {
				unrelated = read[names[0]].err
			}
			continue
		}

		names, err = d.pickFiles(names)
		if err != nil {
			return nil, nil, err
		}
		if len(names) > 1 && (d.config.Split != AllSplits || len(splits) == 0) {
			return nil, nil, fmt.Errorf("%s holds several tables: name one of %s", dir, classes.List(names))
		}
		for _, name := range names {
			tables = append(tables, read[name])
		}
		return tables, nil, nil
	}
	return nil, unrelated, nil
}

// useTables makes the rows of some tables the dataset's samples.
func (d *Dataset) useTables(fsys fs.FS, dir string, tables []tableFile) error {
	var images []folder.Entry
	for _, t := range tables {
		rows, err := d.rowsOf(t)
		if err != nil {
			return err
		}
		images = append(images, rows...)
	}
	d.kind = Table
	d.useFiles(classFolders{folder.New(fsys, dir, images)})
	return nil
}

// rowsOf returns the rows of a table that are in the split to read. One that is unsound is an error, but in a check.
func (d *Dataset) rowsOf(t tableFile) ([]folder.Entry, error) {
	if t.err != nil {
		return nil, t.err
	}
	split, err := d.pickSplit(t.Splits())
	if err != nil {
		return nil, err
	}
	images, problems := t.Images(split)
	if len(problems) > 0 && !d.checking {
		text := fmt.Sprintf("%s: line %d: %s", t.path, problems[0].Line, problems[0].Text)
		if len(problems) > 1 {
			text += fmt.Sprintf(" (gaggle data check lists all %d problems)", len(problems))
		}
		return nil, errors.New(text)
	}
	for _, p := range problems {
		d.unsound = append(d.unsound, wds.Problem{Shard: t.path, Member: fmt.Sprint("line ", p.Line), Text: p.Text})
	}
	if doubt := t.Doubt(); doubt != "" {
		d.config.noticef("warning: %s: %s", t.path, doubt)
	}
	return images, nil
}
