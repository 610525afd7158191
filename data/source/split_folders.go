package source

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data/internal/disk"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/vision"
)

// pickFolder returns the folder of a file system that holds the split to read, or "" if there are no splits.
func (d *Dataset) pickFolder(fsys fs.FS) (string, error) {
	folders, _ := entriesOf(fsys, ".")
	isSplit := func(name string) bool { return d.isSplit(name) || roleAmong(folders, name) != noRole }
	if !d.splitting() || !slices.ContainsFunc(folders, isSplit) {
		return "", nil
	}

	var splits []string
	sure, anyOther := false, false
	nestedSplits := 0
	for _, name := range folders {
		c := contentOf(fsys, name)
		if !isSplit(name) {
			anyOther = anyOther || c.images || c.nested
			if c.nested && !c.images {
				splits = append(splits, name)
			}
			continue
		}
		splits = append(splits, name)
		if c.nested {
			nestedSplits++
		}
		// Beside other folders, one that holds images itself is a class, and so is valid/ beside invalid/.
		leads := roleAmong(folders, name) == forTraining || strings.EqualFold(name, d.config.Split)
		sure = sure || leads && c.nested && !c.images
	}
	if sure || nestedSplits > 1 || nestedSplits == 1 && !anyOther {
		if tables := slices.Concat(d.tablesIn(fsys)); len(tables) > 0 {
			d.remarks = append(d.remarks, "not reading "+classes.List(tables)+", since folders hold the splits")
		}
		split, err := d.pickSplit(splits)
		if err != nil {
			return "", err
		}
		return unwrap(fsys, split), nil
	}
	return "", nil
}

// unwrap returns dir/dir if a top folder holds nothing but its namesake, as unzipping often leaves it, or else dir.
func unwrap(fsys fs.FS, dir string) string {
	inner := path.Join(dir, dir)
	folders, files := entriesOf(fsys, dir)
	if len(files) == 0 && slices.Equal(folders, []string{dir}) && contentOf(fsys, inner).nested { // else it is a class
		return inner
	}
	return dir
}

// A content says what a folder holds.
type content struct {
	images bool // of its own, with nothing to label them
	nested bool // samples that have classes: in subfolders, in shards or in a table
}

func contentOf(fsys fs.FS, dir string) content {
	folders, files := entriesOf(fsys, dir)
	if slices.ContainsFunc(files, isMetadata) {
		return content{nested: true}
	}
	return content{
		images: slices.ContainsFunc(files, vision.HasImageExtension),
		nested: len(folders) > 0 || slices.ContainsFunc(files, isShard),
	}
}

func isMetadata(name string) bool {
	return strings.EqualFold(name, "metadata.csv") || strings.EqualFold(name, "metadata.jsonl")
}

func isShard(name string) bool {
	return name == "index.json" || hasExtension(name, ".tar", ".tgz", ".tar.gz", ".tar.zst", ".parquet")
}

// entriesOf returns the names of the folders and the files in dir, but for hidden ones. It follows links.
func entriesOf(fsys fs.FS, dir string) (folders, files []string) {
	entries, _ := fs.ReadDir(fsys, dir) // the reader of the samples reports what cannot be read
	for _, e := range entries {
		isDir := e.IsDir()
		if e.Type()&fs.ModeSymlink != 0 {
			target, err := fs.Stat(fsys, path.Join(dir, e.Name()))
			isDir = err == nil && target.IsDir()
		}
		switch {
		case disk.IsHidden(e.Name()):
		case isDir:
			folders = append(folders, e.Name())
		default:
			files = append(files, e.Name())
		}
	}
	return folders, files
}
