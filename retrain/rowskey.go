package retrain

// A search's key covers a folder's paths and sizes, as it always has. It also covers the contents and the choice of
// rows, unless an earlier version of Gaggle began the search without those.

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// rowsMark begins what a key says of its rows.
const rowsMark = ", on the rows "

// withRows completes a search's key.
func (p *plan) withRows(key string) (string, error) {
	if len(p.withheld) == 0 {
		if p.split.files == nil {
			return key, nil
		}
		earlier, err := p.keysWithoutRows()
		if err != nil || p.split.links != nil && slices.Contains(earlier, key) {
			return key, err
		}
	}
	var b []byte
	for _, rows := range [][]int{p.Train, p.Validation, p.withheld} {
		b = binary.AppendUvarint(b, uint64(len(rows)))
		for _, row := range rows {
			b = binary.AppendUvarint(b, uint64(row))
			if p.split.files != nil {
				b = binary.AppendUvarint(b, p.split.files[row].Content)
			}
		}
	}
	sum := sha256.Sum256(b)
	return fmt.Sprintf("%s%s%x", key, rowsMark, sum[:8]), nil
}

// wasSearchedByPath reports whether an earlier version began a search of this very folder, which may be resumed.
func (p *plan) wasSearchedByPath(ctx context.Context) (bool, error) {
	keys, err := p.keysWithoutRows()
	if len(keys) == 0 {
		return false, err
	}
	digest, err := p.Data.Digest(ctx, p.Exposed)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(key, digest) }), nil
}

// keysWithoutRows returns such keys from the journals that the night might resume.
func (p *plan) keysWithoutRows() ([]string, error) {
	s, err := p.recipe.Study()
	if err != nil {
		return nil, err
	}
	dirs := []string{s.Dir}
	if s.Dir == "" {
		dirs = nil
		searches := filepath.Join(p.Registry.Dir, ".searches")
		listing, _ := os.ReadDir(searches) // there may be none
		for _, e := range listing {
			if strings.HasPrefix(e.Name(), p.Name+"-") {
				dirs = append(dirs, filepath.Join(searches, e.Name()))
			}
		}
	}
	var keys []string
	for _, dir := range dirs {
		key := journalKey(dir)
		if key != "" && !strings.Contains(key, rowsMark) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// journalKey returns the key of the search in a folder, or nothing if that cannot be read.
func journalKey(dir string) string {
	f, err := os.Open(filepath.Join(dir, "journal.jsonl"))
	if err != nil {
		return ""
	}
	defer f.Close()
	var header struct{ Key string }
	_ = json.NewDecoder(f).Decode(&header)
	return header.Key
}
