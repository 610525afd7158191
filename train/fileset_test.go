package train

import (
	"slices"
	"testing"
)

func FuzzFileSet(f *testing.F) {
	f.Add(fileSet{}.with([]uint64{1 << 47, 3, 3, 900}, slices.Values([]int{0, 1, 2, 3})).String())
	f.Add("////////////")
	f.Fuzz(func(t *testing.T, text string) {
		set, err := parseFileSet(text)
		if err != nil {
			return
		}
		if again, err := parseFileSet(set.String()); err != nil || !slices.Equal(set, again) || !slices.IsSorted(set) {
			t.Errorf("%v came back as %v, %v", set, again, err)
		}
	})
}
