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

const indexName = "index.json"

func (r *resolver) addFolder(ctx context.Context, dir string) error {
	if index := filepath.Join(dir, indexName); isIndexFile(index) && !sameFile(index, r.replacing) {
		return r.addIndex(ctx, location{local, index, index}, nil, 0) // without a look at every file
	}
	index, tars, err := listFolder(dir)
	if err != nil {
		return err
	} else if index == "" && len(tars) == 0 {
		return fmt.Errorf("%s holds neither a wids index nor tar files", dir)
	}
	listed := map[string]bool{}
	if index != "" {
		first := len(r.shards)
		if err := r.addIndex(ctx, location{local, index, index}, nil, 0); err != nil || !sameFile(index, r.replacing) {
			return err
		}
		kept := slices.DeleteFunc(r.shards[first:], func(s shard) bool { return s.kind == local && !exists(s.address) })
		r.shards = r.shards[:first+len(kept)]
		for _, s := range kept {
			listed[s.address] = true
		}
	}
	for _, path := range slices.DeleteFunc(tars, func(path string) bool { return listed[path] }) {
		if err := r.add(shard{location: location{local, path, path}, samples: unknown}); err != nil {
			return err
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	x, err1 := os.Stat(a)
	y, err2 := os.Stat(b)
	return err1 == nil && err2 == nil && os.SameFile(x, y)
}

// listFolder returns a folder's index if it has one, and its tar files in order.
func listFolder(dir string) (index string, tars []string, err error) {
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
	if usual := filepath.Join(dir, indexName); slices.Contains(indexes, usual) {
		return usual, tars, nil
	} else if len(indexes) > 1 {
		return "", nil, fmt.Errorf("%s holds several indexes: name one of %s", dir, strings.Join(indexes, ", "))
	} else if len(indexes) == 1 {
		return indexes[0], tars, nil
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
