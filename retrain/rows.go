package retrain

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/models"
)

// chooseRows splits the rows to date, given what the first weights have seen.
// Only a job that continues from the live model leaves out what that has seen. No job validates on a tainted row.
func (p *plan) chooseRows(ctx context.Context, start *models.Info) error {
	history, err := p.splitRows(ctx, start)
	if err != nil {
		return err
	}
	if err := p.withhold(ctx); err != nil {
		return err
	}
	if p.FromExisting {
		p.Seen = history.Rows()
	}
	var old []int
	anyTainted := false
	for row := range p.Data.First(p.Exposed) {
		if _, withheld := slices.BinarySearch(p.withheld, row); withheld {
			continue
		}
		seen := p.FromExisting && history.Seen(row)
		if !seen {
			p.Samples++
		}
		if !seen && p.split.files != nil {
			p.split.unseen = append(p.split.unseen, p.split.files[row])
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
		start := cmp.Or(remote.Redact(p.Init), fmt.Sprint("version ", p.Live))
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
