// Package source opens the dataset that a command's --data names. Only the command links it, and its images.
package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/data/h5"
	"github.com/gaggle-ml/gaggle/data/idx"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/tensor/hdf5"
)

// Kinds lists what a dataset can be, for messages.
const Kinds = "sample, mnist, fashion-mnist, a folder of classes or of IDX files, a wids index, tar shards or an HDF5 file"

// Options are the flags that say how to read a dataset.
type Options struct {
	Shards  wds.Config
	Fields  wds.Fields
	Keys    h5.Config
	Display *term.Display
}

// A Source is a dataset, and what a model needs to know of it.
type Source struct {
	Spec     string                     // as the user gave it, less any password
	Builtin  string                     // its name, if it is built in
	Labels   []string                   // nil if the classes have only numbers
	Examples data.Dataset[data.Example] // with the dataset's own class numbers

	options Options
	classes int // 0 until it is known
	keyed   sync.Once
	keys    []uint64 // see fileKeys

	// One of these is set.
	idx    *idx.Dataset
	folder *folder.Dataset
	shards *wds.Dataset
	h5     *h5.Dataset
}

// A Kind is a way in which a dataset is stored.
type Kind int

// The kinds.
const (
	Builtin Kind = iota
	IDX
	Folder
	Shards
	HDF5
)

// IsBuiltin reports whether a name is that of a built-in dataset.
func IsBuiltin(name string) bool {
	_, ok := builtins[name]
	return ok
}

func builtinName(spec string) string { return strings.ReplaceAll(strings.ToLower(spec), "_", "-") }

// KindOf tells a dataset's kind from its content. A folder named like a built-in dataset needs "./".
func KindOf(spec string) (Kind, error) {
	info, err := os.Stat(spec)
	switch name := builtinName(spec); {
	case IsBuiltin(name) && (err != nil || name == spec):
		return Builtin, nil
	case err != nil && (strings.Contains(spec, "{") || strings.Contains(spec, "://") || strings.Contains(spec, "::") || strings.HasPrefix(spec, "pipe:")):
		return Shards, nil
	case errors.Is(err, fs.ErrNotExist):
		return 0, fmt.Errorf("the data %q does not exist: expected %s", spec, Kinds)
	case err != nil:
		return 0, err
	case info.IsDir() && idx.Sniff(spec):
		return IDX, nil
	case info.IsDir() && (!wds.Sniff(spec) || hasClasses(spec)):
		return Folder, nil
	case info.Mode().IsRegular() && hdf5.Sniff(spec):
		return HDF5, nil
	case wds.Sniff(spec) || hasExtension(spec, ".json", ".tar", ".tgz", ".tar.gz", ".tar.zst"): // so that a damaged one gets its own error
		return Shards, nil
	case hasExtension(spec, ".h5", ".hdf5"):
		return HDF5, nil
	}
	return 0, fmt.Errorf("%s is not a dataset: expected %s", spec, Kinds)
}

func hasExtension(path string, extensions ...string) bool {
	for _, e := range extensions {
		if strings.HasSuffix(strings.ToLower(path), e) {
			return true
		}
	}
	return false
}

// Open returns a dataset's training or test images. Where it does not keep them apart, both are the whole of it.
func Open(ctx context.Context, spec string, split idx.Split, o Options) (*Source, error) {
	kind, err := KindOf(spec)
	if err != nil {
		return nil, err
	}
	s := &Source{Spec: spec, options: o}
	switch kind {
	case Builtin:
		s.Builtin = builtinName(spec)
		s.Labels = builtins[s.Builtin].labels
		s.idx, err = builtins[s.Builtin].open(ctx, s.Builtin, split, o.Display)
	case IDX:
		s.idx, err = idx.Open(spec, split)
	case Folder:
		err = s.openFolder(split)
	case Shards:
		err = s.openShards(ctx, spec)
	case HDF5:
		o.Keys.Test = split == idx.Test
		if s.h5, err = h5.Open(spec, o.Keys); err == nil {
			s.Examples, s.classes = s.h5, s.h5.Classes()
			if key, _ := s.h5.Keys(); o.Keys.Test && strings.Contains(strings.ToLower(key), "train") {
				o.Display.Printf("warning: the test images of %s are taken to be %s, as asked", spec, key)
			}
		}
	}
	if err != nil {
		return nil, err
	}
	if s.idx != nil {
		s.Examples, s.classes = s.idx, s.idx.Classes()
	}
	s.classes = max(s.classes, len(s.Labels))
	return s, nil
}

func (s *Source) openShards(ctx context.Context, spec string) (err error) {
	if s.shards, err = wds.Open(ctx, spec, s.options.ShardConfig()); err != nil {
		return err
	}
	s.Spec, s.Examples = remote.Redact(spec), data.Map(s.shards, s.options.Fields.Example)
	if s.shards.Describes(s.options.Fields) {
		s.Labels, s.classes = s.shards.Labels(), s.shards.Classes()
	}
	return nil
}

// ShardConfig returns the settings for shards, which show the progress of a download.
func (o Options) ShardConfig() wds.Config {
	c := o.Shards
	c.Progress = func(shard string, done, total int64) {
		if done == total {
			o.Display.Show("")
		} else if o.Display.Due() {
			o.Display.Progress("fetching "+term.Plain(shard), done, max(total, done), fmt.Sprintf("%.1f MB", float64(done)/1e6))
		}
	}
	return c
}

// Len returns the number of samples.
func (s *Source) Len() int { return s.Examples.Len() }

// Workers returns how many loader workers suit the data. Small images in memory are quicker to read than to hand over.
func (s *Source) Workers() int {
	if s.idx != nil {
		return 0
	}
	return runtime.GOMAXPROCS(0)
}

// Close ends any downloads, and closes the files. A nil Source has none.
func (s *Source) Close() {
	switch {
	case s == nil:
	case s.shards != nil:
		_ = s.shards.Close() // nothing was written
	case s.h5 != nil:
		_ = s.h5.Close()
	}
}
