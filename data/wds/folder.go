package wds

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// addFolder adds the shards that a folder's index lists or, if it has none, its tar files.
//
// If the index is the one being replaced, both count: the shards that it lists and that still exist keep their order,
// and the other tar files follow.
func (r *resolver) addFolder(ctx context.Context, dir string) error {
	// The usual case needs no look at the other files.
	if usual := filepath.Join(dir, indexName); isIndexFile(usual) && !sameFile(usual, r.replacing) {
		return r.addIndex(ctx, localPath(usual), nil, 0)
	}
	index, tars, err := listFolder(dir)
	if err != nil {
		return err
	}
	if index == "" && len(tars) == 0 {
		return fmt.Errorf("%s holds neither a wids index nor tar files", dir)
	}

	listed := map[string]bool{}
	if index != "" {
		first := len(r.shards)
		if err := r.addIndex(ctx, localPath(index), nil, 0); err != nil {
			return err
		}
		if !sameFile(index, r.replacing) {
			return nil
		}
		isGone := func(s shard) bool { return s.kind == kindLocal && !exists(s.address) }
		kept := slices.DeleteFunc(r.shards[first:], isGone)
		r.shards = r.shards[:first+len(kept)]
		for _, s := range kept {
			listed[s.address] = true
		}
	}

	for _, path := range tars {
		if listed[path] {
			continue
		}
		if err := r.addShard(shard{location: localPath(path), samples: unknown}); err != nil {
			return err
		}
	}
	return nil
}

// sameFile reports whether two paths lead to one existing file.
func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// listFolder returns the path of a folder's index, or "" if it has none, and those of its tar files in order of name.
func listFolder(dir string) (index string, tars []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", nil, err
	}
	var indexes []string
	for _, e := range entries {
		if e.IsDir() || strings.HasPrefix(e.Name(), ".") {
			continue
		}
		path := filepath.Join(dir, e.Name())
		switch {
		case hasTarSuffix(path) || isTarFile(path): // by name too, or a damaged shard would go unnoticed
			tars = append(tars, path)
		case isIndexFile(path):
			indexes = append(indexes, path)
		}
	}

	usual := filepath.Join(dir, indexName)
	switch {
	case len(indexes) == 0:
		return "", tars, nil
	case len(indexes) == 1:
		return indexes[0], tars, nil
	case slices.Contains(indexes, usual):
		return usual, tars, nil
	}
	return "", nil, fmt.Errorf("%s holds several indexes: name one of %s", dir, strings.Join(indexes, ", "))
}

// Sniff reports whether a local file is, by its content, a tar file, a compressed one or a wids index, or is a folder
// with one of those at its top level.
func Sniff(path string) bool {
	isShards := func(path string) bool { return isTarFile(path) || isIndexFile(path) }
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return isShards(path)
	}
	entries, _ := os.ReadDir(path)
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return !strings.HasPrefix(e.Name(), ".") && isShards(filepath.Join(path, e.Name()))
	})
}

// isTarFile reports whether a file, once decompressed, begins with a tar header. An empty tar file does not, since it
// cannot be told from any other run of zeros.
func isTarFile(path string) bool { return isHeader(readHead(path, blockSize)) }

// isIndexFile reports whether a file, once decompressed, is JSON with a key of a wids index in its first MiB.
func isIndexFile(path string) bool {
	if !isJSON(readHead(path, blockSize)) {
		return false
	}
	head := readHead(path, 1<<20)
	return bytes.Contains(head, []byte(`"wids_version"`)) || bytes.Contains(head, []byte(`"shardlist"`))
}

// readHead returns up to the first n bytes of a file, decompressed. It returns none if it cannot.
func readHead(path string, n int64) []byte {
	file, _, err := openRegular(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	r, release, err := decompress(file)
	if err != nil {
		return nil
	}
	defer release()
	head, _ := io.ReadAll(io.LimitReader(r, n))
	return head
}
