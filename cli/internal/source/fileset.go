package source

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/mix"
)

// fileKeys returns 48 bits for each file of a folder. They depend on its size as well as its path, so that a file
// that was replaced is new, and so is one that only shares its name with a file of another folder.
func (s *Source) fileKeys() []uint64 {
	s.keyed.Do(func() {
		s.keys = make([]uint64, s.Len())
		for row := range s.keys {
			s.keys[row] = mix.Text(fmt.Sprint(s.folder.Path(row), " ", s.folder.FileSize(row))) >> 16
		}
	})
	return s.keys
}

// A fileSet holds keys in ascending order. As text, it is the base64 of their differences, as varints.
type fileSet []uint64

func (f fileSet) has(key uint64) bool {
	_, ok := slices.BinarySearch(f, key)
	return ok
}

func (f fileSet) with(keys []uint64, rows []int) fileSet {
	f = slices.Clone(f)
	for _, row := range rows {
		f = append(f, keys[row])
	}
	slices.Sort(f)
	return slices.Compact(f)
}

func (f fileSet) String() string {
	var b []byte
	var last uint64
	for _, key := range f {
		b, last = binary.AppendUvarint(b, key-last), key
	}
	return base64.StdEncoding.EncodeToString(b)
}

var errFileSet = errors.New("the model's record of the files that it has seen is damaged")

func (f *fileSet) parse(text string) error {
	b, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return errFileSet
	}
	for last := uint64(0); len(b) > 0; {
		step, n := binary.Uvarint(b)
		if n <= 0 || last+step < last {
			return errFileSet
		}
		b, last = b[n:], last+step
		*f = append(*f, last)
	}
	return nil
}
