package wds

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/remote"
)

// A catalog is what is known of a dataset before any shard is read.
type catalog struct {
	shards  []shard
	classes int
	labels  []string
	field   string // whose classes those are; empty means the usual one
}

// forget drops the classes unless they are those of f's label.
func (c *catalog) forget(f Fields) {
	if !f.isLabel(c.field) {
		c.classes, c.labels = 0, nil
	}
}

// A resolver makes a catalog from what a user names.
type resolver struct {
	catalog
	allowPipe bool
	replacing string // the path of an index that is being written

	counted   bool // the index being read records its classes
	uncounted bool // some shard is under no such index

	samples, nameBytes, indexBytes, nested int // so far, against their limits
}

func (r *resolver) resolve(ctx context.Context, specs ...string) (catalog, error) {
	for _, spec := range specs {
		names, err := expand(spec)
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
	} else if r.uncounted && r.replacing == "" {
		r.classes, r.labels = 0, nil
	}
	return r.catalog, nil
}

// expand splits a list and expands its patterns, except where a file has that very name.
func expand(spec string) (names []string, err error) {
	if exists(spec) {
		return []string{spec}, nil
	}
	for _, part := range splitList(spec) {
		more := []string{part}
		if !exists(part) {
			if more, err = expandBraces(part); err != nil {
				return nil, err
			}
		}
		if names = append(names, more...); len(names) > maxShards {
			return nil, errTooMany
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), nil
}

// splitList splits at "::", except within the brackets of an IPv6 address.
func splitList(spec string) (parts []string) {
	for part := range strings.SplitSeq(spec, "::") {
		if n := len(parts) - 1; n >= 0 && strings.Contains(parts[n], "://") && strings.LastIndex(parts[n], "[") > strings.LastIndex(parts[n], "]") {
			parts[n] += "::" + part
		} else {
			parts = append(parts, part)
		}
	}
	return parts
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (r *resolver) addName(ctx context.Context, name string, alone bool) (err error) {
	at := location{local, name, name}
	if !exists(name) {
		if at, err = locate(name); err != nil {
			return err
		}
	}
	maybeIndex := false
	switch at.kind {
	case pipe:
		if !r.allowPipe {
			return fmt.Errorf("%s would run a command, and pipes are not allowed without --allow-pipe", at.name)
		}
	case web: // a look at the content costs a request
		if strings.HasSuffix(at.address, "/") && !strings.Contains(at.address, "?") {
			at.address, at.name = at.address+indexName, at.name+indexName
		}
		maybeIndex = hasSuffix(at.name, ".json", ".json.gz") || alone && !hasTarSuffix(at.name)
	case local:
		if info, err := os.Stat(at.address); err == nil && info.IsDir() {
			return r.addFolder(ctx, at.address)
		}
		maybeIndex = isJSON(readHead(at.address, blockSize))
	}
	if maybeIndex {
		nested := r.nested // what an index names as an index must be one
		if err := r.addIndex(ctx, at, nil, 0); !errors.Is(err, errNotIndex) || r.nested > nested {
			return err
		}
	}
	return r.add(shard{location: at, samples: unknown})
}

func (r *resolver) add(s shard) error {
	r.nameBytes += len(s.address)
	if len(r.shards) == maxShards || r.nameBytes > 4*maxExpanded || s.samples > maxSamples-r.samples {
		return fmt.Errorf("the dataset passes the limit of %d shards, %d MiB of their names, or %d samples", maxShards, 4*maxExpanded>>20, maxSamples)
	}
	r.shards, r.samples, r.uncounted = append(r.shards, s), r.samples+max(s.samples, 0), r.uncounted || !r.counted
	return nil
}

func hasTarSuffix(name string) bool {
	return hasSuffix(name, ".tar", ".tgz", ".tar.gz", ".tzst", ".tar.zst", ".tar.zstd")
}

func hasSuffix(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(strings.ToLower(name), suffix) })
}
