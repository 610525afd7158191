package retrain

// A folder's file keeps the side of the validation split that it was first given, which follows from its bytes.
// Earlier versions of Gaggle went by its path. Nights on one of their registries do so too, until one stores a model.
// They link each path to its content there, so that those sides outlast renaming, refused winners and rollbacks.

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/file/seen"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

// A split says which rows are kept for validation.
type split struct {
	validation []bool      // of each row
	files      []seen.File // of each row, if the data is a folder
	links      []seen.Link // the registry's, if an earlier version began it
	unseen     []seen.File // those of the files to date that are new to the search
}

// splitRows gives each row its side, and returns the history of the model that the night starts from, if any.
// A side comes from the first of these that knows the file: the live model, the registry's links, and that history.
func (p *plan) splitRows(ctx context.Context, start *models.Info) (train.History, error) {
	live := p.Start
	if live == nil {
		live = p.infoOf(p.Live)
	}
	if err := p.linkPaths(ctx, live); err != nil {
		return train.History{}, err
	}
	history, err := p.history(ctx, start, p.Data)
	if err != nil {
		return history, err
	}
	liveHistory := history
	if !p.FromExisting && p.split.files != nil {
		liveHistory, _ = p.history(ctx, live, p.Data) // a damaged record is the gate's to report
	}

	linked := map[uint64]bool{}
	for _, link := range p.split.links {
		validation, found := linked[link.Content]
		linked[link.Content] = link.Validation && (validation || !found) // among copies, training wins
	}
	p.split.validation = make([]bool, p.Data.Len())
	for row := range p.split.validation {
		validation, found := liveHistory.Side(row)
		if !found && len(linked) > 0 {
			validation, found = linked[p.split.files[row].Content]
		}
		if !found {
			validation, _ = history.Side(row)
		}
		p.split.validation[row] = validation
	}
	return history, nil
}

func (p *plan) isValidation(row int) bool { return p.split.validation[row] }

// infoOf describes a stored version. It is empty if that cannot be read.
func (p *plan) infoOf(version int) *models.Info {
	info, err := models.ReadInfo(p.Registry.Path(p.Name, version))
	if err != nil {
		return &models.Info{}
	}
	return &info
}

// linkPaths identifies a folder's files, and reads the registry's links. It adds to those while the registry
// holds only an earlier version's work on this folder.
func (p *plan) linkPaths(ctx context.Context, live *models.Info) error {
	folder := p.Data.Listing()
	if folder == nil {
		return nil
	}
	var err error
	p.split.files, err = seen.Files(ctx, folder)
	if err != nil {
		return err
	}
	dir := filepath.Join(p.Registry.Dir, p.Name)
	p.split.links, err = seen.ReadLinks(dir)
	stored := folderRecord(live.Seen)
	if err != nil || stored.Contents != "" {
		return err
	}
	versions, err := p.Registry.Versions(p.Name)
	if err != nil || len(versions) > 0 && folderRecord(p.infoOf(slices.Max(versions)).Seen).Contents != "" {
		return err
	}

	links := seen.Links(folder, p.split.files)
	record, err := seen.Parse("", stored.Files, stored.TaintedFiles)
	if err != nil {
		return nil //nolint:nilerr // whatever needs the record reports it
	}
	follows := record.CarryOver(links) > 0
	if !follows && record.HasPaths() && p.split.links == nil {
		p.Notice(fmt.Sprintf("warning: version %d knows its files by path and size, and none is here. "+
			"If they were renamed, some that it was trained on may now validate: put them back for one night.", p.Live))
	}
	if !follows && !p.FromExisting {
		follows, err = p.wasSearchedByPath(ctx)
	}
	if follows {
		p.split.links, err = seen.AddLinks(ctx, dir, links)
	}
	return err
}

// folderRecord returns the one of a model's records that is of folders, or else an empty one.
func folderRecord(records []models.Seen) *models.Seen {
	i := slices.IndexFunc(records, func(s models.Seen) bool { return s.Fingerprint == "" })
	if i < 0 {
		return &models.Seen{}
	}
	return &records[i]
}

// carriedOver returns a model's records, with the contents that the registry's links give for any paths.
func (p *plan) carriedOver(records []models.Seen) ([]models.Seen, error) {
	records = slices.Clone(records)
	s := folderRecord(records)
	if s.Files == "" && s.TaintedFiles == "" {
		return records, nil
	}
	record, err := seen.Parse(s.Contents, s.Files, s.TaintedFiles)
	if err != nil {
		return nil, err
	}
	record.CarryOver(p.split.links)
	s.Contents, s.Files, s.TaintedFiles = record.Text()
	return records, nil
}

// history returns what a model has seen of a dataset.
func (p *plan) history(ctx context.Context, m *models.Info, d dataset) (train.History, error) {
	records, err := p.carriedOver(m.Seen)
	if err != nil {
		return train.History{}, err
	}
	return train.HistoryOf(ctx, &models.Info{Seen: records}, d)
}

// recordRows notes in a model that it has seen the rows to date, and on which sides.
func (p *plan) recordRows(ctx context.Context, m *models.Info) error {
	var err error
	m.Seen, err = p.carriedOver(m.Seen)
	if err != nil {
		return err
	}
	return train.Record(ctx, m, p.Data, train.Exposure{
		Name:       p.command.Builtin,
		Seen:       p.Data.First(p.Exposed),
		Withheld:   p.withheld,
		Validation: p.isValidation,
	})
}
