package seen

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"slices"
)

// A Set holds numbers in ascending order. As text, it is the base64 of their differences, as varints.
type Set []uint64

// ParseSet is the inverse of [Set.String].
func ParseSet(text string) (Set, error) {
	s, err := decode(text)
	if err != nil {
		return nil, err
	}
	for i := 1; i < len(s); i++ {
		s[i] += s[i-1]
		if s[i] < s[i-1] {
			return nil, errDamaged
		}
	}
	return s, nil
}

// Has reports whether the set holds a number.
func (s Set) Has(n uint64) bool {
	_, ok := slices.BinarySearch(s, n)
	return ok
}

func (s Set) String() string {
	differences := slices.Clone(s)
	for i := 1; i < len(s); i++ {
		differences[i] -= s[i-1]
	}
	return encode(differences)
}

var errDamaged = errors.New("the record of what a model has seen is damaged")

// encode returns numbers as varints, in base64.
func encode(numbers []uint64) string {
	var b []byte
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return base64.StdEncoding.EncodeToString(b)
}

func decode(text string) ([]uint64, error) {
	b, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return nil, errDamaged
	}
	var numbers []uint64
	for len(b) > 0 {
		n, size := binary.Uvarint(b)
		if size <= 0 {
			return nil, errDamaged
		}
		numbers = append(numbers, n)
		b = b[size:]
	}
	return numbers, nil
}
