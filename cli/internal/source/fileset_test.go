package source

import (
	"slices"
	"testing"
)

func FuzzFileSet(f *testing.F) {
	f.Add(fileSet{}.with([]uint64{1 << 47, 3, 3, 900}, []int{0, 1, 2, 3}).String())
	f.Add("////////////")
	f.Fuzz(func(t *testing.T, text string) {
		var set, again fileSet
		if set.parse(text) != nil {
			return
		}
		if err := again.parse(set.String()); err != nil || !slices.Equal(set, again) || !slices.IsSorted(set) {
			t.Errorf("%v came back as %v, %v", set, again, err)
		}
	})
}
