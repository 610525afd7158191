package source

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data/idx"
	"github.com/gaggle-ml/gaggle/data/internal/disk"
	"github.com/gaggle-ml/gaggle/data/internal/pattern"
	"github.com/gaggle-ml/gaggle/data/source/internal/parquet"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/vision"
)

// parquetDepth is how many folders deep Parquet files are looked for, as in "data/english/train/0000.parquet".
const parquetDepth = 3

// isParquet reports whether spec names Parquet files. Beside tar shards they only describe those.
func isParquet(spec string) bool {
	info, err := os.Stat(spec)
	switch {
	case err != nil:
		return isShardSpec(spec) && !strings.HasPrefix(spec, "pipe:") && hasParquetExtension(remote.Redact(spec))
	case info.IsDir():
		return len(parquetFiles(disk.FS(spec), spec)) > 0 && !wds.Sniff(spec) && !idx.Sniff(spec)
	}
	return hasParquetExtension(spec) || info.Mode().IsRegular() && parquet.Sniff(spec)
}

func hasParquetExtension(name string) bool { return hasExtension(name, ".parquet", ".parq", ".pq") }

// parquetFiles returns the Parquet files in and below a folder, whose path or address is root. It returns none if the
// folder's subfolders are classes or splits of other files, since then those are the data.
func parquetFiles(fsys fs.FS, root string) (found []string) {
	// walk reports whether it has met an image or a tar file, and looks no further if so.
	var walk func(dir string, depth int) bool
	walk = func(dir string, depth int) bool {
		folders, files := entriesOf(fsys, dir)
		for _, name := range files {
			if hasParquetExtension(name) {
				found = append(found, disk.Join(root, path.Join(dir, name)))
			}
		}
		isSample := func(name string) bool { return vision.HasImageExtension(name) || hasExtension(name, ".tar") }
		if depth > 0 && slices.ContainsFunc(files, isSample) {
			return true
		}
		others := 0
		for _, name := range folders {
			if depth == parquetDepth || !walk(path.Join(dir, name), depth+1) {
				continue
			}
			others++
			if depth > 0 || others > 1 || roleOf(name) != noRole {
				return true
			}
		}
		return false
	}
	if walk(".", 0) {
		return nil
	}
	return found
}

func (d *Dataset) openParquet(ctx context.Context, spec string) error {
	files, err := d.listParquet(spec)
	if err != nil {
		return err
	}
	c := &d.config
	rows, err := parquet.Open(ctx, files, parquet.Config{
		Image:     c.Fields.Image,
		Label:     c.Fields.Label,
		CacheDir:  c.Shards.CacheDir,
		CacheSize: c.Shards.CacheSize,
		Progress:  c.Shards.Progress,
	})
	if err != nil {
		return err
	}
	d.useFiles(rows)
	return nil
}

// listParquet returns the paths or URLs of the files that hold the split to read.
func (d *Dataset) listParquet(spec string) ([]string, error) {
	if d.bucket != nil {
		return d.pickParquet(d.bucket, d.bucket.String())
	}
	if info, err := os.Stat(spec); err == nil && info.IsDir() {
		return d.pickParquet(disk.FS(spec), spec)
	}
	files, err := pattern.Expand(spec)
	if err != nil {
		return nil, fmt.Errorf("%.200s: %w", d, err)
	}
	if d.config.Split == "" && isList(spec) { // to name files one by one is to choose them
		return files, nil
	}
	return d.pickShards(files)
}

// pickParquet is listParquet for a folder. The summary says if the files come from several folders, which may be
// variants of one dataset.
func (d *Dataset) pickParquet(fsys fs.FS, root string) ([]string, error) {
	files, err := d.pickShards(parquetFiles(fsys, root))
	var folders []string
	for _, file := range files {
		folder, _ := filepath.Split(file) // filepath.Dir would spoil a URL
		folders = append(folders, cmp.Or(strings.TrimRight(folder, `/\`), "."))
	}
	if folders = slices.Compact(folders); len(folders) > 1 {
		d.remarks = append(d.remarks, "from the folders "+classes.List(folders))
	}
	return files, err
}
