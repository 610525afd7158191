package train

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"iter"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/internal/file/seen"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

// A History says which rows of a growing dataset a model has been shown. The zero History says none.
//
// The files of a [data.Listing], such as a folder, are known by their bytes, so they may be renamed, moved and copied.
// Any other dataset is known by its first images, and its rows by their numbers, so it must grow only at its end.
type History struct {
	record   models.Seen
	withheld seen.Set

	// For listed files, these take the place of the record's counts.
	files    []seen.File // of each row
	contents *seen.Record
}

// Seen reports whether the model has been shown a row. A file that has moved to another class counts as not shown.
func (h History) Seen(row int) bool {
	if h.files != nil {
		_, _, shown := h.contents.Find(h.files[row])
		return shown
	}
	return row < h.record.Rows && !h.withheld.Has(uint64(row))
}

// Tainted reports whether training may have used a row, which therefore cannot score the model.
func (h History) Tainted(row int) bool {
	if h.files != nil {
		state, _, _ := h.contents.Find(h.files[row])
		return state.Tainted
	}
	used := row < h.record.Tainted || row < h.record.Rows && !data.IsValidation(row)
	return used && !h.withheld.Has(uint64(row))
}

// Side reports whether a row is among the one in five that are kept for validation, and whether it is the model's
// record that says so. A file that the record lacks goes by its bytes, and any other row by [data.IsValidation].
func (h History) Side(row int) (validation, recorded bool) {
	if h.files == nil {
		return data.IsValidation(row), false
	}
	state, found, _ := h.contents.Find(h.files[row])
	if !found {
		return h.files[row].IsValidation(), false
	}
	return state.Validation, true
}

// Rows returns how many leading rows the model has seen. It is 0 for listed files.
func (h History) Rows() int { return h.record.Rows }

// HistoryOf returns what a model has seen of a dataset, as [Record] noted it.
// For a [data.Listing] it needs the digests, and so reads the files that are new to this machine.
func HistoryOf(ctx context.Context, m *models.Info, d data.Dataset[data.Example]) (History, error) {
	if files := data.ListingOf(d); files != nil {
		return filesHistory(ctx, m, files)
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
			withheld, err := seen.ParseSet(record.Withheld)
			return History{record: record, withheld: withheld}, err
		}
	}
	return History{}, nil
}

// filesHistory reads the one record that a model keeps for all listed files.
func filesHistory(ctx context.Context, m *models.Info, d data.Listing) (History, error) {
	var h History
	i := slices.IndexFunc(m.Seen, func(record models.Seen) bool { return record.Fingerprint == "" })
	if i >= 0 {
		h.record = m.Seen[i]
	}
	var err error
	h.contents, err = seen.Parse(h.record.Contents, h.record.Files, h.record.TaintedFiles)
	if err != nil {
		return History{}, err
	}
	h.files, err = seen.Files(ctx, d)
	if err != nil {
		return History{}, err
	}
	if h.contents.HasPaths() {
		h.contents.CarryOver(seen.Links(d, h.files))
	}
	return h, nil
}

// An Exposure tells [Record] which rows of a dataset a model was trained on. Unless the dataset is a [data.Listing],
// only the greatest row of Seen and of Tainted is kept, and all the rows before it count too.
type Exposure struct {
	Name string // of a built-in dataset; empty for any other
	// Seen yields the rows that later training need not show the model again. Nil means none.
	Seen iter.Seq[int]
	// Tainted yields the rows that training may have used even if they are kept for validation, as when it read all of
	// the data. Those can no longer score the model. Nil means none.
	Tainted iter.Seq[int]
	// Withheld lists, in ascending order, the rows of Seen and Tainted that were in fact kept out of training.
	Withheld []int
	// Validation reports whether a file of a Listing was kept for validation. If it is nil, [History.Side] decides.
	Validation func(row int) bool
}

func (e Exposure) withholds(row int) bool {
	_, ok := slices.BinarySearch(e.Withheld, row)
	return ok
}

// Record notes in m.Seen which rows of a dataset a model was trained on, so that later training and evaluation can tell
// new samples from old: see [HistoryOf]. It adds to any earlier record of the dataset, which it moves to the end.
// If the dataset's classes have no names and the model last saw another, it drops the model's labels.
func Record(ctx context.Context, m *models.Info, d data.Dataset[data.Example], e Exposure) error {
	before, err := HistoryOf(ctx, m, d)
	if err != nil {
		return err
	}
	if n := len(m.Seen); n > 0 && m.Seen[n-1] != before.record && data.Labels(d) == nil {
		m.Labels = nil
	}

	e.Seen, e.Tainted = orNone(e.Seen), orNone(e.Tainted)
	record := models.Seen{Name: e.Name}
	if before.files != nil {
		before.contents.Add(before.entries(e))
		record.Contents, record.Files, record.TaintedFiles = before.contents.Text()
	} else {
		record.Rows = max(before.record.Rows, end(e.Seen))
		record.Tainted = max(before.record.Tainted, end(e.Tainted))
		record.Withheld = before.withheldAfter(e).String()
		record.Fingerprint, err = fingerprint(ctx, d, fingerprintRows(record))
		if err != nil {
			return err
		}
	}
	others := slices.DeleteFunc(slices.Clone(m.Seen), func(s models.Seen) bool { return s == before.record })
	m.Seen = append(others, record)
	return nil
}

// entries returns what an exposure adds to the record of listed files.
func (h History) entries(e Exposure) []seen.Entry {
	var entries []seen.Entry
	add := func(row int, f seen.File, tainted bool) {
		if e.withholds(row) {
			return
		}
		validation, _ := h.Side(row)
		if e.Validation != nil {
			validation = e.Validation(row)
		}
		state := seen.State{Validation: validation, Tainted: tainted || !validation}
		entries = append(entries, seen.Entry{File: f, State: state})
	}
	for row := range e.Seen {
		add(row, h.files[row], false)
	}
	for row := range e.Tainted {
		add(row, seen.File{Content: h.files[row].Content}, true)
	}
	return entries
}

// withheldAfter returns the numbered rows that the record's counts would cover wrongly, once it has an exposure.
func (h History) withheldAfter(e Exposure) seen.Set {
	reached := uint64(max(end(e.Seen), end(e.Tainted)))
	rows := slices.DeleteFunc(slices.Clone(h.withheld), func(row uint64) bool { return row < reached })
	for _, row := range e.Withheld {
		if !h.Tainted(row) {
			rows = append(rows, uint64(row))
		}
	}
	slices.Sort(rows)
	return slices.Compact(rows)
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

// fingerprintRows returns how many of a dataset's first images a record knows it by.
func fingerprintRows(record models.Seen) int { return min(max(record.Rows, record.Tainted), 32) }

// fingerprint returns a checksum of a dataset's first images. It stays as the data grows, moves or is relabelled.
func fingerprint(ctx context.Context, d data.Dataset[data.Example], rows int) (string, error) {
	h := sha256.New()
	err := firstExamples(ctx, d, rows, func(e *data.Example) { h.Write(e.Image.Pix) })
	return hex.EncodeToString(h.Sum(nil)[:16]), err
}

// firstExamples calls visit with those of the leading rows that are not damaged, for a checksum that is stored. So they
// are decoded as the first release did, unless it could read none of them.
func firstExamples(ctx context.Context, d examples, rows int, visit func(*data.Example)) error {
	for _, empty := range []vision.Image{{Channels: imagefile.LegacyChannels}, {}} {
		found := false
		for row := range rows {
			e := data.Example{Image: empty}
			err := d.Read(ctx, row, &e)
			if errors.Is(err, data.ErrDamaged) {
				continue
			}
			if err != nil {
				return err
			}
			found = true
			visit(&e)
		}
		if found {
			break
		}
	}
	return nil
}
