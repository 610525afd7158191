package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data/idx"
	"github.com/gaggle-ml/gaggle/data/source/internal/archive"
	"github.com/gaggle-ml/gaggle/data/source/internal/table"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/tensor/hdf5"
)

// A Kind is a way in which a dataset is stored.
type Kind int

// The kinds.
const (
	Builtin Kind = iota + 1 // "sample", "mnist" or "fashion-mnist"
	IDX                     // a folder of IDX files, as MNIST comes in
	Folder                  // a folder with a subfolder for each class
	Shards                  // a wids index, a tar or a pattern of tars, by path or URL
	HDF5
	Table   // a CSV, TSV or JSON Lines table of files and labels
	Archive // a zip or tar of a Folder or a Table
	Parquet // a file, a pattern or a folder of them
)

// kinds gives each kind its name, and the method that opens it.
var kinds = map[Kind]struct {
	name string
	open func(d *Dataset, ctx context.Context, spec string) error
}{
	Builtin: {"built-in dataset", (*Dataset).openBuiltin},
	IDX:     {"IDX files", (*Dataset).openIDX},
	Folder:  {"folder of classes", (*Dataset).openFolder},
	Shards:  {"shards", (*Dataset).openShards},
	HDF5:    {"HDF5 file", (*Dataset).openHDF5},
	Table:   {"table", (*Dataset).openTable},
	Archive: {"archive", (*Dataset).openZip}, // a tar is first opened as shards
	Parquet: {"Parquet", (*Dataset).openParquet},
}

// String returns the kind in words.
func (k Kind) String() string { return kinds[k].name }

// expectedKinds lists the kinds in messages.
const expectedKinds = "sample, mnist, fashion-mnist, a folder of classes or of IDX files, " +
	"a table, Parquet, a zip or tar, a wids index, tar shards or an HDF5 file"

// KindOf tells a dataset's kind from its content. A folder that is named like a built-in dataset needs "./".
// Only [Open] finds out that a Folder has a Table, or that one tar is an Archive and not Shards.
// Nor does it ask a server, so a folder in an object store counts as Shards.
func KindOf(spec string) (Kind, error) {
	info, err := os.Stat(spec)
	name := builtinName(spec)
	_, builtin := builtins[name]
	switch {
	case builtin && (err != nil || name == spec): // another spelling, such as MNIST, yields to a file of that name
		return Builtin, nil
	case isParquet(spec):
		return Parquet, nil
	case err != nil && remote.IsURL(spec) && hasExtension(remote.Redact(spec), ".zip"):
		return Archive, nil
	case remote.CanList(spec) && isTableName(spec):
		return Table, nil
	case err != nil && remote.IsURL(spec) && hasExtension(remote.Redact(spec), table.Extensions...):
		return 0, fmt.Errorf("%s: a table must be on a disk, in an object store, or in a zip with its images",
			remote.Redact(spec))
	case err != nil && isShardSpec(spec):
		return Shards, nil
	case errors.Is(err, fs.ErrNotExist):
		return 0, fmt.Errorf("the data %q does not exist: expected %s", spec, expectedKinds)
	case err != nil:
		return 0, err
	case info.IsDir() && idx.Sniff(spec):
		return IDX, nil
	case info.IsDir() && (!wds.Sniff(spec) || hasClasses(spec)):
		return Folder, nil
	case info.Mode().IsRegular() && hdf5.Sniff(spec):
		return HDF5, nil
	case wds.Sniff(spec):
		return Shards, nil
	case isTableName(spec):
		return Table, nil
	case hasExtension(spec, ".zip") || info.Mode().IsRegular() && archive.IsZip(spec):
		return Archive, nil

	// A damaged file goes by its extension, so that its own reader says what is wrong with it.
	case hasExtension(spec, ".json", ".tar", ".tgz", ".tar.gz", ".tar.zst"):
		return Shards, nil
	case hasExtension(spec, ".h5", ".hdf5"):
		return HDF5, nil
	case hasExtension(spec, ".xz", ".txz", ".7z", ".rar"):
		return 0, fmt.Errorf("%s: xz, 7z and RAR are not read: unpack it", spec)
	}
	return 0, fmt.Errorf("%s is not a dataset: expected %s", spec, expectedKinds)
}

// isShardSpec reports whether spec is a pattern, a URL, a list or a command.
func isShardSpec(spec string) bool {
	return strings.Contains(spec, "{") ||
		strings.Contains(spec, "://") ||
		strings.Contains(spec, "::") ||
		strings.HasPrefix(spec, "pipe:")
}

func hasExtension(path string, extensions ...string) bool {
	path = strings.ToLower(path)
	return slices.ContainsFunc(extensions, func(e string) bool { return strings.HasSuffix(path, e) })
}
