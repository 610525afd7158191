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

// A dataset is known by its first images, which stay the same as it grows, moves or has labels corrected.
const fingerprintRows = 32

func (s *Source) fingerprint(ctx context.Context, rows int) (string, error) {
	return s.hash(ctx, min(rows, fingerprintRows), false)
}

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
		if min(seen.Rows, fingerprintRows) > s.Len() {
			continue
		}
		if fingerprint, err := s.fingerprint(ctx, seen.Rows); err != nil || fingerprint == seen.Fingerprint {
			return seen, err
		}
	}
	return models.Seen{}, nil
}

// Record notes in a model that it has seen the first rows, and was trained on all of the first tainted ones.
// The latest dataset comes last in its record.
func (s *Source) Record(ctx context.Context, m *models.Model, rows, tainted int) error {
	before, err := s.SeenBy(ctx, m)
	if err != nil {
		return err
	}
	now := models.Seen{Name: s.Builtin, Rows: max(rows, before.Rows), Tainted: max(tainted, before.Tainted)}
	if now.Fingerprint, err = s.fingerprint(ctx, now.Rows); err != nil {
		return err
	}
	m.Seen = append(slices.DeleteFunc(slices.Clone(m.Seen), func(seen models.Seen) bool { return seen == before }), now)
	return nil
}
