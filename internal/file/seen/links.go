package seen

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
)

// A stored version never changes, so one that knows its files by path would lose them once they were renamed.
// Their links are therefore kept beside the versions, in a file that only grows.

const (
	linksFile   = "paths.json"
	linksFormat = 1
)

type storedLinks struct {
	Format int    `json:"format"`
	Files  string `json:"files"` // four numbers for each
}

// ReadLinks returns the links that are kept in a folder of versions, or nil if there are none.
func ReadLinks(dir string) ([]Link, error) {
	var stored storedLinks
	path := filepath.Join(dir, linksFile)
	err := jsonfile.Read(path, linksFormat, &stored)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	numbers, err := decode(stored.Files)
	if err != nil || len(numbers)%4 != 0 {
		return nil, fmt.Errorf("%s: %w", path, errDamaged)
	}
	links := make([]Link, 0, len(numbers)/4)
	for n := range slices.Chunk(numbers, 4) {
		links = append(links, Link{File{n[0], uint32(n[1])}, n[2], n[3] != 0})
	}
	return links, nil
}

// AddLinks adds to a folder of versions those links whose contents and keys it lacks. It returns all that it then has.
func AddLinks(ctx context.Context, dir string, links []Link) ([]Link, error) {
	unlock, err := atomicfile.Lock(ctx, dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	kept, err := ReadLinks(dir)
	if err != nil {
		return nil, err
	}
	contents, keys := map[uint64]bool{}, map[uint64]bool{}
	for _, link := range kept {
		contents[link.Content], keys[link.Key] = true, true
	}
	links = slices.DeleteFunc(slices.Clone(links), func(l Link) bool { return contents[l.Content] || keys[l.Key] })
	if len(links) == 0 {
		return kept, nil
	}
	links = append(kept, links...)
	return links, writeLinks(dir, links)
}

func writeLinks(dir string, links []Link) error {
	numbers := make([]uint64, 0, 4*len(links))
	for _, link := range links {
		var side uint64
		if link.Validation {
			side = 1
		}
		numbers = append(numbers, link.Content, uint64(link.Class), link.Key, side)
	}
	text, err := json.Marshal(storedLinks{linksFormat, encode(numbers)})
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(filepath.Join(dir, linksFile), append(text, '\n'))
}
