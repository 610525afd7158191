package wds

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const indexName = "index.json"

// A catalog is what is known of a dataset before any shard is read.
type catalog struct {
	shards  []shard
	classes int
	labels  []string
}

// A resolver makes a catalog from what a user names.
type resolver struct {
	catalog
	allowPipe bool

	counted   bool // the index being read records its classes
	uncounted bool // some shard is under no such index

	samples, nameBytes, indexBytes, nested int // so far, against their limits
}

func resolve(ctx context.Context, specs []string, allowPipe bool) (catalog, error) {
	r := &resolver{allowPipe: allowPipe}
	for _, spec := range specs {
		names, err := expand(spec)
		if err != nil {
			return catalog{}, fmt.Errorf("%.200s: %w", redact(spec), err)
		}
		for _, name := range names {
			if err := r.addName(ctx, name, len(names) == 1); err != nil {
				return catalog{}, err
			}
		}
	}
	if len(r.shards) == 0 {
		return catalog{}, errors.New("no shards are named")
	} else if r.uncounted {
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
			return fmt.Errorf("%s would run a command, and pipes are not allowed", at.name)
		}
	case web: // a look at the content costs a request
		maybeIndex = hasSuffix(at.name, ".json", ".json.gz") || alone && !hasTarSuffix(at.name)
	case local:
		if info, err := os.Stat(at.address); err == nil && info.IsDir() {
			return r.addFolder(ctx, at.address)
		}
		maybeIndex = isJSON(readHead(at.address, blockSize))
	}
	if maybeIndex {
		if err := r.addIndex(ctx, at, nil, 0); !errors.Is(err, errNotIndex) || r.nested > 0 {
			return err
		}
	}
	return r.add(shard{location: at, samples: unknown})
}

func (r *resolver) addFolder(ctx context.Context, dir string) error {
	index, tars, err := listFolder(dir)
	if err != nil {
		return err
	} else if index != "" {
		return r.addIndex(ctx, location{local, index, index}, nil, 0)
	} else if len(tars) == 0 {
		return fmt.Errorf("%s holds neither a wids index nor tar files", dir)
	}
	for _, path := range tars {
		if err := r.add(shard{location: location{local, path, path}, samples: unknown}); err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) add(s shard) error {
	r.nameBytes += len(s.address)
	if len(r.shards) == maxShards || r.nameBytes > 4*maxExpanded || s.samples > maxSamples-r.samples {
		return fmt.Errorf("the dataset passes the limit of %d shards, %d MiB of their names, or %d samples", maxShards, 4*maxExpanded>>20, maxSamples)
	}
	r.shards, r.samples, r.uncounted = append(r.shards, s), r.samples+max(s.samples, 0), r.uncounted || !r.counted
	return nil
}

// listFolder returns a folder's index if it has one, or else its tar files in order.
func listFolder(dir string) (index string, tars []string, err error) {
	if path := filepath.Join(dir, indexName); isIndexFile(path) {
		return path, nil, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", nil, err
	}
	var indexes []string
	for _, e := range entries {
		switch path := filepath.Join(dir, e.Name()); {
		case e.IsDir() || strings.HasPrefix(e.Name(), "."):
		case hasTarSuffix(path) || isHeader(readHead(path, blockSize)): // by name too, or a damaged shard would go unnoticed
			tars = append(tars, path)
		case isIndexFile(path):
			indexes = append(indexes, path)
		}
	}
	if len(indexes) > 1 {
		return "", nil, fmt.Errorf("%s holds several indexes: name one of %s", dir, strings.Join(indexes, ", "))
	} else if len(indexes) == 1 {
		return indexes[0], nil, nil
	}
	return "", tars, nil
}

// Sniff reports whether a local file is, by its content, a tar file, a compressed one or a wids index, or is a folder
// with one of those at its top level.
func Sniff(path string) bool {
	isShards := func(path string) bool { return isHeader(readHead(path, blockSize)) || isIndexFile(path) }
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return isShards(path)
	}
	entries, _ := os.ReadDir(path)
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return !strings.HasPrefix(e.Name(), ".") && isShards(filepath.Join(path, e.Name()))
	})
}

func isIndexFile(path string) bool {
	if !isJSON(readHead(path, blockSize)) {
		return false
	}
	head := readHead(path, 1<<20)
	return bytes.Contains(head, []byte(`"wids_version"`)) || bytes.Contains(head, []byte(`"shardlist"`))
}

// readHead returns up to the first n bytes of a file, unpacked. It returns none if it cannot.
func readHead(path string, n int64) []byte {
	file, _, err := openRegular(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	r, done, err := unpack(file)
	if err != nil {
		return nil
	}
	defer done()
	head, _ := io.ReadAll(io.LimitReader(r, n))
	return head
}

func hasTarSuffix(name string) bool {
	return hasSuffix(name, ".tar", ".tgz", ".tar.gz", ".tzst", ".tar.zst", ".tar.zstd")
}

func hasSuffix(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(strings.ToLower(name), suffix) })
}
