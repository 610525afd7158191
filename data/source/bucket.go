package source

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data/internal/disk"
	"github.com/gaggle-ml/gaggle/data/source/internal/bucket"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// fileExtensions mark an address in an object store as that of one file, so that reading it needs no right to list.
var fileExtensions = []string{".json", ".gz", ".tar", ".tgz", ".tzst", ".zst", ".zstd", ".zip"}

// locateInBucket is locate, for a spec in an object store that is a folder or a table. For any other it sets no kind.
func (d *Dataset) locateInBucket(ctx context.Context, spec string) (within string, err error) {
	if !remote.CanList(spec) || isList(spec) || hasExtension(spec, fileExtensions...) || hasParquetExtension(spec) {
		return spec, nil
	}
	dir := spec
	if isTableName(spec) {
		dir, _ = path.Split(spec)
	}
	c := d.config.Shards
	d.bucket, err = bucket.List(ctx, dir, disk.Cache{Dir: c.CacheDir, Size: c.CacheSize})
	switch {
	case err != nil:
		return "", fmt.Errorf("listing %s: %w", remote.Redact(dir), err)
	case d.bucket == nil && strings.HasSuffix(dir, "/"):
		return "", fmt.Errorf("the data %s does not exist: there is no file in or below %s", d, remote.Redact(dir))
	case d.bucket == nil: // it may be one file
		return spec, nil
	case dir != spec:
		d.kind = Table
		return path.Base(spec), nil
	}

	d.kind = kindInBucket(d.bucket)
	if d.kind == Folder {
		split, err := d.pickFolder(d.bucket)
		if err != nil {
			return "", err
		}
		d.bucket = d.bucket.Folder(split)
		d.kind = kindInBucket(d.bucket)
	}
	return d.bucket.String() + "/", nil
}

// kindInBucket is [KindOf] for a folder of an object store. It goes by names alone, since a look costs a request.
func kindInBucket(fsys *bucket.FS) Kind {
	folders, files := entriesOf(fsys, ".")
	isTar := func(name string) bool { return isShard(name) && !hasParquetExtension(name) }
	hasImages := func(folder string) bool { return contentOf(fsys, folder).images }
	switch {
	case slices.Contains(files, "index.json"):
		return Shards
	case slices.ContainsFunc(files, isTar):
		if len(slices.DeleteFunc(folders, func(f string) bool { return !hasImages(f) })) > 1 { // as in hasClasses
			return Folder
		}
		return Shards
	case len(parquetFiles(fsys, fsys.String())) > 0:
		return Parquet
	}
	return Folder
}

// openInBucket opens the images of d.bucket: by the table that is named, or else as a folder.
func (d *Dataset) openInBucket(_ context.Context, table string) (err error) {
	dir := d.bucket.String()
	if d.kind == Table {
		err = d.useTables(d.bucket, dir, []tableFile{d.readTable(d.bucket, dir, table)})
	} else {
		err = d.openTree(d.bucket, dir)
	}
	if err != nil {
		return err
	}
	var size int64
	for row := range d.Len() {
		size += d.files.FileSize(row)
	}
	return d.bucket.CheckRoom(size)
}
