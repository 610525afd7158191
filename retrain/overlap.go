package retrain

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/models"
)

// A digest identifies a sample's image. It is zero for a damaged one.
type digest = [16]byte

// withhold finds the rows of the data that the curated set has too, and keeps those out of the search.
// Images are compared by their files' bytes, or by their pixels unless both datasets have files.
func (p *plan) withhold(ctx context.Context) error {
	if p.curated == nil {
		return nil
	}
	byBytes := data.EncodedOf(p.Data) != nil && data.EncodedOf(p.curated) != nil
	curated, err := digestsOf(ctx, p.curated, byBytes)
	if err != nil {
		return err
	}
	all, err := digestsOf(ctx, p.Data, byBytes)
	if err != nil {
		return err
	}

	rowsOf := map[digest][]int{} // of the data, for each curated image
	for _, d := range curated {
		rowsOf[d] = nil
	}
	delete(rowsOf, digest{})
	for row, d := range all {
		if rows, ok := rowsOf[d]; ok {
			rowsOf[d] = append(rows, row)
		}
	}
	p.copies = make([][]int, len(curated))
	for row, d := range curated {
		p.copies[row] = rowsOf[d]
	}
	for row := range p.Data.First(p.Exposed) {
		if rowsOf[all[row]] != nil {
			p.withheld = append(p.withheld, row)
		}
	}

	switch n := len(p.withheld); n {
	case 0:
	case p.Exposed:
		return fmt.Errorf("every sample of %s is also in %s, which judges the winner, so none is left to train on",
			p.Data, p.curated)
	default:
		p.Notice(fmt.Sprintf("%d samples of %s are also in %s, and are kept out of training.", n, p.Data, p.curated))
	}
	return nil
}

// digestsOf returns the digest of each sample.
func digestsOf(ctx context.Context, d dataset, byBytes bool) ([]digest, error) {
	encoded := data.EncodedOf(d)
	switch ids := imagefile.CachedIDs(encoded); {
	case byBytes && d.Listing() != nil:
		return d.Listing().Digests(ctx, nil)
	case byBytes && ids != nil:
		return readAll(ctx, data.Map(ids, func(id *imagefile.ID, dst *digest) error {
			*dst = id.Digest
			return nil
		}))
	case byBytes:
		return readAll(ctx, data.Map(encoded, func(e *data.Encoded, dst *digest) error {
			*dst = imagefile.Digest(e.File)
			return nil
		}))
	}
	return readAll(ctx, data.Map(d, func(e *data.Example, dst *digest) error {
		h := sha256.New()
		h.Write(fmt.Appendln(nil, e.Image.Width, e.Image.Height, e.Image.Channels))
		h.Write(e.Image.Pix)
		*dst = digest(h.Sum(nil))
		return nil
	}))
}

// readAll reads the digests nearly in order, so that each shard is fetched once.
func readAll(ctx context.Context, d data.Dataset[digest]) ([]digest, error) {
	all := make([]digest, d.Len())
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for row := 0; row < len(all) && reading.Err() == nil; row++ {
		group.Go(func() error {
			err := d.Read(reading, row, &all[row])
			if errors.Is(err, data.ErrDamaged) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return all, context.Cause(ctx)
}

// judges returns the rows that none of some models was trained on: those of the curated set if there is one, and else
// the validation rows to date.
func (p *plan) judges(ctx context.Context, all ...*models.Model) ([]int, error) {
	rows := slices.Clone(p.Validation)
	if p.curated != nil {
		rows = make([]int, p.curated.Len())
		for row := range rows {
			rows[row] = row
		}
	}
	for _, m := range all {
		tainted, err := p.taintedJudges(ctx, &m.Info)
		if err != nil {
			return nil, err
		}
		rows = slices.DeleteFunc(rows, tainted)
	}
	return rows, nil
}

// taintedJudges returns a test of whether a model was trained on one of the rows that judge, or on a copy in the data.
func (p *plan) taintedJudges(ctx context.Context, m *models.Info) (func(row int) bool, error) {
	ofData, err := p.history(ctx, m, p.Data)
	if err != nil || p.curated == nil {
		return ofData.Tainted, err
	}
	ofCurated, err := p.history(ctx, m, p.curated)
	return func(row int) bool {
		return ofCurated.Tainted(row) || slices.ContainsFunc(p.copies[row], ofData.Tainted)
	}, err
}
