package source

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"

	"github.com/gaggle-ml/gaggle/data/internal/digestcache"
	"github.com/gaggle-ml/gaggle/data/internal/disk"
	"github.com/gaggle-ml/gaggle/data/internal/link"
	"github.com/gaggle-ml/gaggle/data/source/internal/archive"
	"github.com/gaggle-ml/gaggle/data/wds"
)

func (d *Dataset) openZip(ctx context.Context, spec string) error {
	c := d.config.Shards
	file, err := disk.Open(ctx, spec, disk.Cache{Dir: c.CacheDir, Size: c.CacheSize, Progress: c.Progress})
	if err != nil {
		return fmt.Errorf("%s: %w", d, err)
	}
	fsys, err := archive.OpenZip(io.NewSectionReader(file, 0, file.Size), d.name, file.Stamp)
	if err != nil {
		_ = file.Close()
		return fmt.Errorf("%s: %w", d, err)
	}
	return d.useArchive(fsys, file)
}

// openLoneTar opens shards as an archive, if they are in truth one tar of folders. By then package wds has fetched and
// unpacked it. Unless it returns false and no error, it takes over the closing of the shards.
func (d *Dataset) openLoneTar(ctx context.Context, shards *wds.Dataset, stamp digestcache.Stamp) (bool, error) {
	file, release, err := link.LoneTar(ctx, shards)
	if err != nil {
		_ = shards.Close()
		return false, err
	}
	if file == nil {
		return false, nil
	}
	whole := func() *io.SectionReader { return io.NewSectionReader(file, 0, math.MaxInt64) }
	if !archive.HoldsFolders(whole()) {
		release()
		return false, nil
	}
	fsys, err := archive.OpenTar(whole(), d.name, stamp)
	if err != nil {
		_ = shards.Close()
		return false, fmt.Errorf("%s: %w", d, err)
	}
	if len(d.splits) == 1 && d.config.Split == "" { // a word of its name does not hide the splits within it
		d.split, d.splits = "", nil
	}
	return true, d.useArchive(fsys, shards)
}

// stampOfFile returns the stamp of spec if that is a regular file, and otherwise zero.
func stampOfFile(spec string) digestcache.Stamp {
	if info, err := os.Stat(spec); err != nil || !info.Mode().IsRegular() {
		return digestcache.Stamp{}
	}
	return digestcache.StampOf("", spec)
}

// useArchive reads an archive as the folder that unpacking it gives. It closes the archive's file if it fails.
func (d *Dataset) useArchive(fsys *archive.FS, file io.Closer) error {
	top, err := d.enterArchive(fsys)
	if err == nil {
		err = d.openTree(top, top.String())
	}
	if err != nil {
		_ = file.Close()
		return err
	}
	d.kind = Archive
	d.closer = file
	return nil
}

// enterArchive returns the folder of an archive that holds the classes or the table. That lies below any folders that
// merely wrap the rest, and in the split to read.
func (d *Dataset) enterArchive(fsys *archive.FS) (*archive.FS, error) {
	for {
		split, err := d.pickFolder(fsys)
		if err != nil || split != "" {
			return fsys.Folder(split), err
		}
		folders, _ := entriesOf(fsys, ".")
		if len(folders) != 1 || d.hasTables(fsys) {
			return fsys, nil
		}
		inner := fsys.Folder(folders[0])
		if !contentOf(inner, ".").nested && !d.hasTables(inner) { // it is the only class
			return fsys, nil
		}
		fsys = inner
	}
}

func (d *Dataset) hasTables(fsys fs.FS) bool {
	return len(slices.Concat(d.tablesIn(fsys))) > 0
}
