package train

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"iter"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/models"
)

// A History says which rows of a growing dataset a model has been shown. The zero History says none.
//
// The files of a folder of classes are known by their paths and sizes. Any other dataset is known by its first
// images, and its rows by their numbers, so it must grow only at its end.
type History struct {
	record models.Seen

	// For a folder, these take the place of the record's counts.
	keys          []uint64 // of each row
	seen, tainted fileSet
}

// Seen reports whether the model has been shown a row.
func (h History) Seen(row int) bool {
	if h.keys != nil {
		return h.seen.has(h.keys[row])
	}
	return row < h.record.Rows
}

// Tainted reports whether training may have used a row even if it is kept for validation.
func (h History) Tainted(row int) bool {
	if h.keys != nil {
		return h.tainted.has(h.keys[row])
	}
	return row < h.record.Tainted
}

// Rows returns how many leading rows the model has seen. It is 0 for a folder.
func (h History) Rows() int { return h.record.Rows }

// HistoryOf returns what a model has seen of a dataset, as [Record] noted it.
func HistoryOf(ctx context.Context, m *models.Info, d data.Dataset[data.Example]) (History, error) {
	if files := folderOf(d); files != nil {
		return folderHistory(m, files)
	}
	for _, record := range m.Seen {
		if record.Fingerprint == "" || fingerprintRows(record) > d.Len() {
			continue
		}
		found, err := fingerprint(ctx, d, fingerprintRows(record))
		if err != nil {
			return History{}, err
		}
		if found == record.Fingerprint {
			return History{record: record}, nil
		}
	}
	return History{}, nil
}

// folderHistory reads the one record that a model keeps for the files of all folders.
func folderHistory(m *models.Info, files *folder.Dataset) (History, error) {
	h := History{keys: make([]uint64, files.Len())}
	for row := range h.keys {
		h.keys[row] = mix.FileKey(files.Path(row), files.FileSize(row))
	}
	i := slices.IndexFunc(m.Seen, func(record models.Seen) bool { return record.Fingerprint == "" })
	if i < 0 {
		return h, nil
	}
	h.record = m.Seen[i]
	var err error
	h.seen, err = parseFileSet(h.record.Files)
	if err != nil {
		return History{}, err
	}
	h.tainted, err = parseFileSet(h.record.TaintedFiles)
	if err != nil {
		return History{}, err
	}
	return h, nil
}

// An Exposure says which rows of a dataset a model was shown. Where rows are known by number, each stands for all
// those before it too.
type Exposure struct {
	Name    string        // of a built-in dataset
	Seen    iter.Seq[int] // the rows that later training need not show it again; nil means none
	Tainted iter.Seq[int] // the rows that training may have used even if they are kept for validation
}

// Record adds an exposure to what a model has seen of a dataset, and moves that dataset to the end of m.Seen.
// If the dataset's classes have no names and the model last saw another, it drops the model's labels.
func Record(ctx context.Context, m *models.Info, d data.Dataset[data.Example], e Exposure) error {
	before, err := HistoryOf(ctx, m, d)
	if err != nil {
		return err
	}
	if n := len(m.Seen); n > 0 && m.Seen[n-1] != before.record && data.Labels(d) == nil {
		m.Labels = nil
	}

	seen, tainted := orNone(e.Seen), orNone(e.Tainted)
	record := models.Seen{Name: e.Name}
	if before.keys != nil {
		record.Files = before.seen.with(before.keys, seen).String()
		record.TaintedFiles = before.tainted.with(before.keys, tainted).String()
	} else {
		record.Rows = max(before.record.Rows, end(seen))
		record.Tainted = max(before.record.Tainted, end(tainted))
		record.Fingerprint, err = fingerprint(ctx, d, fingerprintRows(record))
		if err != nil {
			return err
		}
	}
	others := slices.DeleteFunc(slices.Clone(m.Seen), func(s models.Seen) bool { return s == before.record })
	m.Seen = append(others, record)
	return nil
}

func orNone(rows iter.Seq[int]) iter.Seq[int] {
	if rows == nil {
		return func(func(int) bool) {}
	}
	return rows
}

// end returns one more than the greatest row, or 0.
func end(rows iter.Seq[int]) int {
	n := 0
	for row := range rows {
		n = max(n, row+1)
	}
	return n
}

// folderOf returns the folder of classes that d is, or that package source opened it from. Otherwise it returns nil.
func folderOf(d data.Dataset[data.Example]) *folder.Dataset {
	switch d := d.(type) {
	case *folder.Dataset:
		return d
	case interface{ Folder() *folder.Dataset }:
		return d.Folder()
	}
	return nil
}

// fingerprintRows returns how many of a dataset's first images a record knows it by.
func fingerprintRows(record models.Seen) int { return min(max(record.Rows, record.Tainted), 32) }

// fingerprint returns a checksum of a dataset's first images. It stays as the data grows, moves or is relabelled.
func fingerprint(ctx context.Context, d data.Dataset[data.Example], rows int) (string, error) {
	h := sha256.New()
	var e data.Example
	for row := range rows {
		err := d.Read(ctx, row, &e)
		if errors.Is(err, data.ErrDamaged) {
			continue
		}
		if err != nil {
			return "", err
		}
		h.Write(e.Image.Pix)
	}
	return hex.EncodeToString(h.Sum(nil)[:16]), nil
}
