package cli

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/file/seen"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

// warnIfTrainedOn returns how many of a dataset's samples the model at a path was trained on, and warns of any.
func (a *app) warnIfTrainedOn(ctx context.Context, path string, m *models.Info, d *source.Dataset) (int, error) {
	records := slices.Clone(m.Seen)
	if d.Listing() != nil {
		i := slices.IndexFunc(records, func(s models.Seen) bool { return s.Fingerprint == "" })
		if i < 0 { // it has seen no folder, so the files need not be read
			return 0, nil
		}
		if err := followRenames(&records[i], path); err != nil {
			return 0, err
		}
		if err := a.identifyFiles(ctx, d); err != nil {
			return 0, err
		}
	}
	history, err := train.HistoryOf(ctx, &models.Info{Seen: records}, d)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	count := 0
	for row := range d.Len() {
		if history.Tainted(row) {
			count++
		}
	}
	if count > 0 {
		a.display.Printf("warning: the model was trained on %d of these %d samples, "+
			"so it may score lower on new ones", count, d.Len())
	}
	return count, nil
}

// followRenames gives a record of paths the contents that its registry has noted for them, if the model is in one.
func followRenames(s *models.Seen, model string) error {
	record, err := seen.Parse(s.Contents, s.Files, s.TaintedFiles)
	if err != nil || !record.HasPaths() {
		return err
	}
	for _, dir := range []string{model, filepath.Join(model, "..")} { // it is a name's folder, or a version's
		if !isNameDir(dir) {
			continue
		}
		links, err := seen.ReadLinks(dir)
		if err != nil {
			return err
		}
		record.CarryOver(links)
	}
	s.Contents, s.Files, s.TaintedFiles = record.Text()
	return nil
}
