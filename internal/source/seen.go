package source

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/models"
)

// fingerprinted returns how many of a dataset's first images it is known by.
// They stay the same as it grows, moves or has labels corrected.
func fingerprinted(s models.Seen) int { return min(max(s.Rows, s.Tainted), 32) }

// Digest returns a checksum of the images and labels of the first rows.
func (s *Source) Digest(ctx context.Context, rows int) (string, error) {
	return s.hash(ctx, rows, true)
}

func (s *Source) hash(ctx context.Context, rows int, labels bool) (string, error) {
	h := sha256.New()
	var e data.Example
	var label [8]byte
	for row := range rows {
		if err := s.Read(ctx, row, &e); err != nil {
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

// SeenBy returns how much of this data a model has seen: zeros if it has seen none.
func (s *Source) SeenBy(ctx context.Context, m *models.Model) (models.Seen, error) {
	for _, seen := range m.Seen {
		if fingerprinted(seen) > s.Len() {
			continue
		}
		if fingerprint, err := s.hash(ctx, fingerprinted(seen), false); err != nil || fingerprint == seen.Fingerprint {
			return seen, err
		}
	}
	return models.Seen{}, nil
}

// Record notes in a model that it has seen the first rows, and that training used any of the first tainted ones.
// The latest dataset comes last in its record, and names its classes.
func (s *Source) Record(ctx context.Context, m *models.Model, rows, tainted int) error {
	before, err := s.SeenBy(ctx, m)
	if err != nil {
		return err
	}
	if len(s.Labels) == m.Architecture.Classes {
		m.Labels = s.Labels
	} else if n := len(m.Seen); n > 0 && m.Seen[n-1] != before { // the names are those of other data
		m.Labels = nil
	}
	now := models.Seen{Name: s.Builtin, Rows: max(rows, before.Rows), Tainted: max(tainted, before.Tainted)}
	if now.Fingerprint, err = s.hash(ctx, fingerprinted(now), false); err != nil {
		return err
	}
	m.Seen = append(slices.DeleteFunc(slices.Clone(m.Seen), func(seen models.Seen) bool { return seen == before }), now)
	return nil
}
