package train_test

import (
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

func wantHistory(t *testing.T, m *models.Info, d data.Dataset[data.Example], seen, tainted []int) {
	t.Helper()
	h := Must(train.HistoryOf(t.Context(), m, d))
	for row := range d.Len() {
		if h.Seen(row) != slices.Contains(seen, row) || h.Tainted(row) != slices.Contains(tainted, row) {
			t.Errorf("row %d: seen %v, tainted %v", row, h.Seen(row), h.Tainted(row))
		}
	}
}

func TestHistoryFollowsDataAsItGrows(t *testing.T) {
	var m models.Info
	OK(train.Record(t.Context(), &m, Stripes(4), train.Exposure{Seen: slices.Values([]int{2}), Tainted: slices.Values([]int{0})}))
	coats := photos(t, map[string]int{"coat": 3, "hat": 5})
	second := func(row int) bool { return row == 13 }
	OK(train.Record(t.Context(), &m, coats, train.Exposure{Seen: slices.Values([]int{1, 5, 13}), Withheld: []int{5}, Validation: second}))
	OK(train.Record(t.Context(), &m, coats, train.Exposure{Tainted: slices.Values([]int{2})}))

	wantHistory(t, &m, Stripes(9), []int{0, 1, 2}, slices.DeleteFunc([]int{0, 1, 2}, func(row int) bool { return row > 0 && data.IsValidation(row) }))
	wantHistory(t, &m, data.Subset(Stripes(9), []int{5, 6, 7}), nil, nil)
	wantHistory(t, &m, photos(t, map[string]int{"bag": 0, "coat": 3, "hat": 5}), []int{13, 25}, []int{13, 14})
	if len(m.Seen) != 2 {
		t.Errorf("two datasets left the records %+v", m.Seen)
	}
}
