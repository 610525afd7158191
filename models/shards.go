package models

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

const (
	olderWeightsFile = "pytorch_model.bin"
	indexSuffix      = ".index.json" // makes the name of the file that says which shard has each weight
	maxShards        = 1 << 10
)

// shardName keeps a name from an index within the model's folder.
var shardName = regexp.MustCompile(`^\w[\w.-]{0,200}$`)

// pretrainedWeights reads the weights under either name that the libraries give them, whole or in shards.
func pretrainedWeights(find finder) (stateDict, error) {
	var missing error
	for _, name := range []string{weightsFile, olderWeightsFile} {
		weights, err := readPretrained(find, name)
		if !errors.Is(err, fs.ErrNotExist) {
			return weights, err
		}
		if missing == nil {
			missing = err
		}

		var index shardIndex
		_, err = readConfig(find, name+indexSuffix, &index)
		if err == nil {
			return index.read(find)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("expected weights in %s or %s: %w", weightsFile, olderWeightsFile, missing)
}

// A shardIndex names the file that holds each weight.
type shardIndex struct {
	Files map[string]string `json:"weight_map"`
}

// read returns the weights that the index lists.
func (index shardIndex) read(find finder) (stateDict, error) {
	files := slices.Compact(slices.Sorted(maps.Values(index.Files)))
	if len(files) == 0 || len(files) > maxShards {
		return nil, fmt.Errorf("expected the index of its weights to name 1 to %d files, found %d",
			maxShards, len(files))
	}
	shards := map[string]stateDict{}
	for _, file := range files {
		if !shardName.MatchString(file) {
			return nil, fmt.Errorf("expected the index of its weights to name files beside it, found %.60q", file)
		}
		shard, err := readPretrained(find, file)
		if err != nil {
			return nil, fmt.Errorf("reading a shard of its weights: %w", err)
		}
		shards[file] = shard
	}

	weights := stateDict{}
	for _, name := range slices.Sorted(maps.Keys(index.Files)) {
		file := index.Files[name]
		if !has(shards[file], name) {
			return nil, fmt.Errorf("the index of its weights puts %.200q in %s, which lacks it", name, file)
		}
		weights[name] = shards[file][name]
	}
	return weights, nil
}

// readPretrained reads one file of weights.
func readPretrained(find finder, name string) (stateDict, error) {
	path, err := find(name)
	if err != nil {
		return nil, err
	}
	if isLFSPointer(path) {
		return nil, fmt.Errorf("%s is only a pointer to the weights: run git lfs pull", filepath.Base(path))
	}
	return readStateDict(path)
}

// isLFSPointer reports whether a file is what git leaves in place of a large one, in a clone made without Git LFS.
func isLFSPointer(path string) bool {
	if info, err := os.Stat(path); err != nil || info.Size() > 1024 {
		return false
	}
	text, _ := os.ReadFile(path) // readStateDict reports a file that cannot be read
	return bytes.HasPrefix(text, []byte("version https://git-lfs"))
}
