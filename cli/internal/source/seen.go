package source

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/models"
)

// A History says which rows of a dataset a model has been shown. The zero History says none.
type History struct {
	record models.Seen

	keys          []uint64 // of each row, in a folder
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

// Unseen returns a history in which no row has been seen, and the same are tainted.
func (h History) Unseen() History {
	h.record.Rows, h.seen = 0, nil
	return h
}

// Rows returns how many leading rows the model has seen, of data whose rows are known by number.
func (h History) Rows() int { return h.record.Rows }

// fingerprinted returns how many of a dataset's first images it is known by.
// They stay the same as it grows, moves or has labels corrected.
func fingerprinted(s models.Seen) int { return min(max(s.Rows, s.Tainted), 32) }

// Digest returns a checksum of the first rows that is the same for a copy of the data. Where reading them all would
// take long, it covers their number and sizes, any checksums that come with them, and some of their content.
func (s *Source) Digest(ctx context.Context, rows int) (string, error) {
	const sampled, sampledShards = 256, 4
	h := sha256.New()
	switch {
	case s.idx != nil:
		return s.hash(ctx, rows, true)
	case s.folder != nil:
		keys := s.fileKeys()
		for _, row := range s.First(rows) {
			h.Write(binary.LittleEndian.AppendUint64(nil, keys[row]))
		}
	case s.shards != nil:
		h.Write(fmt.Appendln(nil, s.shards.Digest(), s.options.Fields))
		var sample wds.Sample
		edges := s.shards.Edges()
		rows = min(rows, edges[min(sampledShards, len(edges)-1)])
		for row := 0; row < rows && !s.shards.Remote(); row += 1 + rows/sampled {
			if err := s.shards.Read(ctx, row, &sample); err != nil && !errors.Is(err, data.ErrDamaged) {
				return "", err
			}
			for _, f := range sample.Fields {
				h.Write(f.Data)
			}
		}
	default:
		images, err := s.hash(ctx, min(rows, sampled), false)
		if h.Write([]byte(images)); err != nil {
			return "", err
		}
		for row := range rows {
			h.Write(binary.LittleEndian.AppendUint64(nil, uint64(s.h5.Class(row))))
		}
	}
	return hex.EncodeToString(h.Sum(nil)[:16]), nil
}

func (s *Source) hash(ctx context.Context, rows int, labels bool) (string, error) {
	h := sha256.New()
	var e data.Example
	var label [8]byte
	for row := range rows {
		if err := s.Examples.Read(ctx, row, &e); errors.Is(err, data.ErrDamaged) {
			continue
		} else if err != nil {
			return "", err
		}
		h.Write(e.Image.Pix)
		if labels {
			binary.LittleEndian.PutUint64(label[:], uint64(e.Label))
			h.Write(label[:])
		}
	}
	return hex.EncodeToString(h.Sum(nil)[:16]), nil
}

// SeenBy returns what a model has seen of this data.
func (s *Source) SeenBy(ctx context.Context, m *models.Info) (History, error) {
	for _, seen := range m.Seen {
		switch files := seen.Fingerprint == ""; {
		case files != (s.folder != nil), fingerprinted(seen) > s.Len():
		case files:
			h := History{record: seen, keys: s.fileKeys()}
			return h, errors.Join(h.seen.parse(seen.Files), h.tainted.parse(seen.TaintedFiles))
		default:
			if fingerprint, err := s.hash(ctx, fingerprinted(seen), false); err != nil || fingerprint == seen.Fingerprint {
				return History{record: seen}, err
			}
		}
	}
	return History{}, nil
}

// Record notes in a model that it has seen the first rows, and that training used any of the first tainted ones.
// The latest dataset comes last in its record.
func (s *Source) Record(ctx context.Context, m *models.Info, rows, tainted int) error {
	before, err := s.SeenBy(ctx, m)
	if err != nil {
		return err
	}
	if n := len(m.Seen); s.Labels == nil && n > 0 && m.Seen[n-1] != before.record { // its classes are named after other data
		m.Labels = nil
	}
	now := models.Seen{Name: s.Builtin}
	if s.folder != nil {
		keys := s.fileKeys()
		now.Files, now.TaintedFiles = before.seen.with(keys, s.First(rows)).String(), before.tainted.with(keys, s.First(tainted)).String()
	} else {
		now.Rows, now.Tainted = max(rows, before.record.Rows), max(tainted, before.record.Tainted)
		if now.Fingerprint, err = s.hash(ctx, fingerprinted(now), false); err != nil {
			return err
		}
	}
	m.Seen = append(slices.DeleteFunc(slices.Clone(m.Seen), func(seen models.Seen) bool { return seen == before.record }), now)
	return nil
}
