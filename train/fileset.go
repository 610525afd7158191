package train

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
)

// A fileSet holds the keys of files, in ascending order. As text, it is the base64 of their differences, as varints.
type fileSet []uint64

func (f fileSet) has(key uint64) bool {
	_, ok := slices.BinarySearch(f, key)
	return ok
}

// with returns a set that also holds the keys of some rows.
func (f fileSet) with(keys []uint64, rows iter.Seq[int]) fileSet {
	f = slices.Clone(f)
	for row := range rows {
		f = append(f, keys[row])
	}
	slices.Sort(f)
	return slices.Compact(f)
}

func (f fileSet) String() string {
	var b []byte
	var last uint64
	for _, key := range f {
		b = binary.AppendUvarint(b, key-last)
		last = key
	}
	return base64.StdEncoding.EncodeToString(b)
}

var errFileSet = errors.New("the model's record of the files that it has seen is damaged")

func parseFileSet(text string) (fileSet, error) {
	b, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, errFileSet
	}
	var f fileSet
	var key uint64
	for len(b) > 0 {
		difference, n := binary.Uvarint(b)
		if n <= 0 || key+difference < key {
			return nil, errFileSet
		}
		key += difference
		f = append(f, key)
		b = b[n:]
	}
	return f, nil
}
