package wds

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data/internal/pattern"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// Limits on a whole dataset.
const (
	maxShards       = 1 << 20
	maxSamples      = min(1<<44, math.MaxInt)
	maxAddressBytes = 256 << 20 // in the paths and URLs of its shards
	maxIndexBytes   = 64 << 20  // in all its indexes, decompressed
	maxIndexes      = 1 << 12   // that other indexes name
	maxNesting      = 8         // of indexes that name indexes
)

// A catalog is what is known of a dataset before any shard is read.
type catalog struct {
	shards     []shard
	classes    int      // 0 if not known
	labels     []string // the names of the classes, or nil
	labelField string   // the field whose classes those are; empty means the usual one
}

// keepClassesOf drops the classes unless they are those of f's label.
func (c *catalog) keepClassesOf(f Fields) {
	if !f.isLabel(c.labelField) {
		c.classes, c.labels = 0, nil
	}
}

// A resolver makes a catalog from what a user names. It reads indexes and lists folders, and reads no more of a shard
// than it needs to tell it from an index.
type resolver struct {
	catalog
	allowPipe bool
	replacing string // the path of the index that WriteIndex is about to write, or empty

	classesKnown   bool // the index being read, or one that it is nested in, records its classes
	classesMissing bool // some shard was added while classesKnown was false

	// Totals so far, to compare with the limits.
	samples       int
	addressBytes  int
	indexBytes    int
	nestedIndexes int
}

// resolve returns the catalog of the shards that specs name, each as for [Open].
func (r *resolver) resolve(ctx context.Context, specs ...string) (catalog, error) {
	for _, spec := range specs {
		names, err := pattern.Expand(spec)
		if err != nil {
			return catalog{}, fmt.Errorf("%.200s: %w", remote.Redact(spec), err)
		}
		for _, name := range names {
			if err := r.addName(ctx, name, len(names) == 1); err != nil {
				return catalog{}, err
			}
		}
	}
	if len(r.shards) == 0 {
		return catalog{}, errors.New("no shards are named")
	}

	// Classes that describe only some shards would mislead. WriteIndex keeps the labels, and counts classes itself.
	if r.classesMissing && r.replacing == "" {
		r.classes, r.labels = 0, nil
	}
	return r.catalog, nil
}

// addName adds the shards of one name: a shard, an index or a folder. If alone, it is the only name in its spec.
func (r *resolver) addName(ctx context.Context, name string, alone bool) (err error) {
	at := localPath(name)
	if !exists(name) {
		at, err = parseLocation(name)
		if err != nil {
			return err
		}
	}

	maybeIndex := false
	switch at.kind {
	case kindPipe:
		if !r.allowPipe {
			return fmt.Errorf("%s would run a command, and pipes are not allowed without --allow-pipe", at.name)
		}
	case kindURL:
		if isFolder, err := r.addPrefix(ctx, at); isFolder || err != nil {
			return err
		}
		if strings.HasSuffix(at.address, "/") && !strings.Contains(at.address, "?") {
			at.address += indexName
			at.name += indexName
		}
		// A look at the content costs a request, so among many URLs the name decides.
		maybeIndex = hasSuffix(at.name, ".json", ".json.gz") || alone && !hasTarSuffix(at.name)
	case kindLocal:
		if info, err := os.Stat(at.address); err == nil && info.IsDir() {
			return r.addFolder(ctx, at.address)
		}
		maybeIndex = isJSON(readHead(at.address, blockSize))
	}

	if maybeIndex {
		nestedBefore := r.nestedIndexes
		err := r.addIndex(ctx, at, nil, 0)
		// If a nested index was reached, errNotIndex is about that one, and is a real error.
		isShard := errors.Is(err, errNotIndex) && r.nestedIndexes == nestedBefore
		if !isShard {
			return err
		}
	}
	return r.addShard(shard{location: at, samples: unknown})
}

func (r *resolver) addShard(s shard) error {
	r.addressBytes += len(s.address)
	if len(r.shards) == maxShards || r.addressBytes > maxAddressBytes || s.samples > maxSamples-r.samples {
		return fmt.Errorf("the dataset passes the limit of %d shards, %d MiB of their names, or %d samples",
			maxShards, maxAddressBytes>>20, maxSamples)
	}
	r.shards = append(r.shards, s)
	r.samples += max(s.samples, 0)
	if !r.classesKnown {
		r.classesMissing = true
	}
	return nil
}

// addIndex adds the shards of the index at a location, which is nested in depth others. If its parent gives it a base,
// that is as [location.resolveBase] returns it.
func (r *resolver) addIndex(ctx context.Context, at location, base *location, depth int) error {
	text, err := readIndexText(ctx, at, maxIndexBytes-r.indexBytes)
	if err != nil {
		return fmt.Errorf("%s: %w", at.name, err)
	}
	r.indexBytes += len(text)
	if err := r.addIndexText(ctx, text, at, base, depth); err != nil {
		return fmt.Errorf("%s: %w", at.name, err)
	}
	return nil
}

// addIndexText is addIndex, once the index has been read.
func (r *resolver) addIndexText(ctx context.Context, text []byte, at location, base *location, depth int) error {
	x, err := parseIndex(text)
	if err != nil {
		return err
	}
	if base == nil && depth > 0 { // wids ignores the base of a top-level index
		base, err = at.resolveBase(x.Base)
		if err != nil {
			return err
		}
	}

	outer := r.classesKnown
	defer func() { r.classesKnown = outer }()
	if x.Gaggle != nil {
		if err := r.addClasses(x.Gaggle); err != nil {
			return err
		}
	}

	if err := r.addEntries(x.Shards, at, base); err != nil {
		return err
	}
	for _, nested := range x.Datasets {
		if err := r.addNested(ctx, nested, at, depth+1); err != nil {
			return err
		}
	}
	return nil
}

// addNested adds the shards of a dataset that is nested in the index at parent.
func (r *resolver) addNested(ctx context.Context, d nestedDataset, parent location, depth int) error {
	base, err := parent.resolveBase(d.Base)
	if err != nil {
		return err
	}
	if d.Source == "" {
		return r.addEntries(d.Shards, parent, base)
	}

	r.nestedIndexes++
	if depth > maxNesting || r.nestedIndexes > maxIndexes {
		return fmt.Errorf("indexes nest beyond the limit of %d deep, or of %d in all", maxNesting, maxIndexes)
	}
	at, err := parent.resolve(d.Source)
	if err != nil {
		return err
	}
	if at.kind == kindURL && base != nil && base.kind == kindLocal {
		return fmt.Errorf("%s: a remote index may not name local files", at.name)
	}
	return r.addIndex(ctx, at, base, depth)
}

// addEntries adds the shards that an index at from lists. Their names are relative to base, if that is not nil.
func (r *resolver) addEntries(entries []entry, from location, base *location) error {
	if base != nil {
		from = *base
	}
	r.shards = slices.Grow(r.shards, len(entries))
	for _, e := range entries {
		at, err := from.resolve(e.URL)
		if err != nil {
			return err
		}
		if err := r.addShard(shard{location: at, samples: e.Samples, size: e.Size, md5: e.MD5}); err != nil {
			return err
		}
	}
	return nil
}

// addClasses merges an index's classes with those of the earlier ones. One list of labels must begin with the other.
func (r *resolver) addClasses(c *indexClasses) error {
	if r.classes > 0 && c.Field != r.labelField { // classes of different fields cannot be merged
		r.classesKnown = false
		return nil
	}
	common := min(len(r.labels), len(c.Labels))
	if !slices.EqualFunc(r.labels[:common], c.Labels[:common], classes.Same) {
		return errors.New("its labels differ from those of an earlier index")
	}
	if len(c.Labels) > common {
		r.labels = c.Labels
	}
	r.classes = max(r.classes, c.Count)
	r.labelField = c.Field
	r.classesKnown = c.Count > 0
	return nil
}

func hasTarSuffix(name string) bool {
	return hasSuffix(name, ".tar", ".tgz", ".tar.gz", ".tzst", ".tar.zst", ".tar.zstd")
}

// hasSuffix reports whether name, in any case, ends with one of some lower-case suffixes.
func hasSuffix(name string, suffixes ...string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
