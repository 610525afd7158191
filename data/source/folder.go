package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/data/internal/disk"
	"github.com/gaggle-ml/gaggle/data/source/internal/table"
	"github.com/gaggle-ml/gaggle/internal/classes"
)

// classFolders is a folder of classes, as a fileSet.
type classFolders struct{ *folder.Dataset }

func (f classFolders) ReadFile(ctx context.Context, i int, dst *bytes.Buffer) error {
	stored := data.Encoded{File: dst.Bytes()}
	err := f.Encoded().Read(ctx, i, &stored)
	*dst = *bytes.NewBuffer(stored.File)
	return err
}

// enterSplit returns the subfolder that holds the split to read, and notes its kind. Without splits, it returns root.
func (d *Dataset) enterSplit(root string) (string, error) {
	split, err := d.pickFolder(disk.FS(root))
	if err != nil || split == "" {
		return root, err
	}
	dir := filepath.Join(root, split)
	d.kind, err = KindOf(dir)
	return dir, err
}

func (d *Dataset) openFolder(_ context.Context, dir string) error {
	return d.openTree(disk.FS(dir), dir)
}

// openTree opens the top of a file system, which messages call dir: by its table, or else as a folder of classes.
func (d *Dataset) openTree(fsys fs.FS, dir string) error {
	tables, unrelated, err := d.findTables(fsys, dir)
	if err != nil {
		return err
	}
	if tables != nil {
		return d.useTables(fsys, dir, tables)
	}

	files, err := folder.OpenFS(fsys, dir)
	switch {
	case unrelated != nil && (err != nil || !d.needsNoTable(files, unrelated)):
		return unrelated
	case errors.Is(err, folder.ErrEmpty) && d.split != "":
		return d.unlabelled()
	case errors.Is(err, folder.ErrEmpty):
		return fmt.Errorf("%s is not a dataset: %s", dir, cmp.Or(d.passedOver(fsys),
			"expected a subfolder of images for each class, metadata.csv, Parquet, IDX files or tar shards"))
	case err != nil:
		return err
	}
	d.useFiles(classFolders{files})
	d.noteIgnored(files)
	if unrelated != nil {
		d.remarks = append(d.remarks, fmt.Sprintf("not reading %v", unrelated))
	} else if len(files.Labels()) == 1 { // such as images/, beside labels.csv
		if advice := d.passedOver(fsys); advice != "" {
			d.config.noticef("warning: %s is taken for one class, %s: %s", dir, files.Labels()[0], advice)
		}
	}
	return nil
}

// passedOver says what to do if the top of a folder has files that may be the data but are not read, or returns "".
// A table of just any name is not read unasked, since it may hold a model's predictions.
func (d *Dataset) passedOver(fsys fs.FS) string {
	_, files := entriesOf(fsys, ".")
	for _, name := range files {
		switch {
		case hasExtension(name, ".arrow") || name == "dataset_dict.json":
			return "what save_to_disk writes is not read, so write it with to_parquet"
		case d.kind != Folder && hasExtension(name, ".parquet", ".tar"):
			return "Parquet and tar files within an archive are not read, so unpack it"
		case hasExtension(name, table.Extensions...):
			return fmt.Sprintf("if %s labels its images, give that file as the data, or rename it metadata%s",
				name, path.Ext(name))
		}
	}
	return ""
}

// needsNoTable reports whether a folder's subfolders are its classes, although it has a table that cannot be used.
// If they are only images/, or train/ and test/, the table was meant to label them, unless it is not of files at all.
func (d *Dataset) needsNoTable(files *folder.Dataset, why error) bool {
	return len(slices.DeleteFunc(files.Labels(), d.isSplit)) > 1 || errors.Is(why, table.ErrNoFiles)
}

var errUnlabelled = errors.New("has no labels")

// unlabelled returns the error for a split whose folder has no classes.
func (d *Dataset) unlabelled() error {
	return fmt.Errorf("the split %s of %s %w, since no subfolder of it holds images: gaggle predict classifies "+
		"such pictures, and --split chooses among %s", d.split, d, errUnlabelled, classes.List(d.splits))
}

// noteIgnored adds to the summary what a folder holds beside its images.
func (d *Dataset) noteIgnored(files *folder.Dataset) {
	others := files.Ignored()
	if foreign := files.Foreign(); len(foreign) > 0 {
		d.remarks = append(d.remarks, "ignored "+foreign.String())
		others -= foreign.Total()
	}
	if others > 0 {
		d.remarks = append(d.remarks, fmt.Sprintf("ignored %d hidden or not images", others))
	}
}

// hasClasses reports whether a folder has several classes and no index. A tar file in it is then likely to be the
// archive that they came from.
func hasClasses(dir string) bool {
	if _, err := os.Stat(filepath.Join(dir, "index.json")); err == nil {
		return false
	}
	if folders, _ := entriesOf(disk.FS(dir), "."); len(folders) < 2 {
		return false
	}
	d, err := folder.Open(dir)
	return err == nil && len(d.Labels()) > 1
}
