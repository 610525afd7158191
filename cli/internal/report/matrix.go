package report

import (
	"math"
	"slices"
)

// matrixClasses is how many classes the page's matrix has if there are too many to show whole.
const matrixClasses = 24

// A matrix is the part of the confusion matrix that the page shows.
type matrix struct {
	Columns []string
	Rows    []matrixRow // of the same classes, but for any without samples
	Partial bool        // whether classes were left out; a last column then counts the predictions of those
}

type matrixRow struct {
	Name  string
	Cells []cell
}

type cell struct {
	Count int
	Right bool // whether it is on the diagonal
	Shade int  // the strength of its colour, from 0 to 100
}

func newCell(count, samples int, right bool) cell {
	share := float64(count) / float64(samples)
	if !right {
		share = math.Sqrt(share) // so that a confusion of a few in a hundred shows
	}
	return cell{Count: count, Right: right, Shade: int(100 * share)}
}

func (r *Report) matrix(names []string, confusions []confusion) matrix {
	var m matrix
	shown := r.present()
	if len(shown) > maxShownWhole {
		shown = mostConfused(confusions)
		m.Partial = true
	}
	counts := r.counts()
	for _, label := range shown {
		m.Columns = append(m.Columns, names[label])
		samples := r.Classes[label].Samples
		if samples == 0 {
			continue
		}
		row := matrixRow{Name: names[label]}
		others := samples
		for _, class := range shown {
			count := counts[pair{label, class}]
			row.Cells = append(row.Cells, newCell(count, samples, class == label))
			others -= count
		}
		if m.Partial {
			row.Cells = append(row.Cells, newCell(others, samples, false))
		}
		m.Rows = append(m.Rows, row)
	}
	if m.Partial {
		m.Columns = append(m.Columns, "any other")
	}
	return m
}

// mostConfused returns the classes of the commonest confusions. The two of each stand together, if both are new.
func mostConfused(confusions []confusion) []int {
	var classes []int
	for _, c := range confusions {
		more := classes
		for _, class := range []int{c.label, c.class} {
			if !slices.Contains(more, class) {
				more = append(more, class)
			}
		}
		if len(more) > matrixClasses {
			break
		}
		classes = more
	}
	return classes
}
