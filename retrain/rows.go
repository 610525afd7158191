package retrain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/train"
)

// chooseRows splits the rows to date, given what the first weights have seen.
// Only a job that continues from the live model leaves out what that has seen. No job validates on a tainted row.
func (p *plan) chooseRows(history train.History) error {
	if p.FromExisting {
		p.Seen = history.Rows()
	}
	var old []int
	anyTainted := false
	for row := range p.Data.First(p.Exposed) {
		seen := p.FromExisting && history.Seen(row)
		if !seen {
			p.Samples++
		}
		switch validation := p.isValidation(row); {
		case validation && history.Tainted(row):
			anyTainted = true
		case validation:
			p.Validation = append(p.Validation, row)
		case seen:
			old = append(old, row)
		default:
			p.Train = append(p.Train, row)
		}
	}

	switch {
	case len(p.Train) == 0 && p.FromExisting:
		return nil // nothing is new
	case len(p.Train) > 0 && len(p.Validation) == 0 && anyTainted:
		start := cmp.Or(p.Init, fmt.Sprint("version ", p.Live))
		return fmt.Errorf("%s was trained on every validation row to date, "+
			"so none can score a search that starts from it", start)
	case len(p.Train) == 0 || len(p.Validation) == 0:
		return fmt.Errorf("%s has too few samples to tune on: %d for training and %d for validation",
			p.Data, len(p.Train), len(p.Validation))
	}
	replayed := p.replay(old)
	p.Replayed = len(replayed)
	p.Train = append(p.Train, replayed...)
	slices.Sort(p.Train)
	return nil
}

// isValidation reports whether a row is kept for validation. A folder's files go by their paths, since their numbers
// change as it grows.
func (p *plan) isValidation(row int) bool {
	if files := p.Data.Folder(); files != nil {
		return data.IsValidationPath(files.Path(row))
	}
	return data.IsValidation(row)
}
