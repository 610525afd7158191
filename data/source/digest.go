package source

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"slices"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/mix"
)

// First yields the n rows that arrived first in a growing dataset, in ascending order. Those are its leading rows.
// But files are often listed by class, so they are taken to arrive in a random order that their paths fix.
func (d *Dataset) First(n int) iter.Seq[int] {
	if d.files == nil || n >= d.Len() {
		return leading(min(n, d.Len()))
	}
	arrival := func(row int) uint64 { return mix.Hash(mix.Text(d.files.Path(row))) }
	rows := slices.SortedFunc(leading(d.Len()), func(a, b int) int { return cmp.Compare(arrival(a), arrival(b)) })
	rows = rows[:max(n, 0)]
	slices.Sort(rows)
	return slices.Values(rows)
}

// leading yields the numbers from 0 up to n.
func leading(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for row := range n {
			if !yield(row) {
				return
			}
		}
	}
}

// Where reading everything would take long, a digest covers the content of this many samples, from this many shards.
const (
	digestSamples = 256
	digestShards  = 4
)

// Digest returns a checksum of the [Dataset.First] rows that is the same for a copy of the data. Where reading them
// all would take long, it covers their number and sizes, any checksums that come with them, and some of their content.
// Checkpoints and searches store it, so it is the same in every release.
func (d *Dataset) Digest(ctx context.Context, rows int) (string, error) {
	rows = min(rows, d.Len())
	h := sha256.New()
	var err error
	switch d.kind {
	case Builtin, IDX:
		err = d.hashImages(ctx, h, rows, true)
	case Shards:
		err = d.hashShards(ctx, h, rows)
	case HDF5:
		err = d.hashHDF5(ctx, h, rows)
	default:
		d.hashFiles(h, rows)
	}
	if err != nil {
		return "", err
	}
	return sumText(h), nil
}

// hashImages hashes the pixels of the leading rows, and perhaps their labels. It passes over damaged ones.
func (d *Dataset) hashImages(ctx context.Context, h hash.Hash, rows int, withLabels bool) error {
	var e data.Example
	label := make([]byte, 8)
	for row := range rows {
		err := d.Read(ctx, row, &e)
		if errors.Is(err, data.ErrDamaged) {
			continue
		}
		if err != nil {
			return err
		}
		h.Write(e.Image.Pix)
		if withLabels {
			binary.LittleEndian.PutUint64(label, uint64(e.Label))
			h.Write(label)
		}
	}
	return nil
}

// hashShards hashes what the index says, and some samples of the first shards unless they would have to be fetched.
func (d *Dataset) hashShards(ctx context.Context, h hash.Hash, rows int) error {
	fields := d.config.Fields
	h.Write(fmt.Appendf(nil, "%s {%s %s}\n", d.shards.Digest(), fields.Image, fields.Label))
	if d.shards.Remote() {
		return nil
	}
	edges := d.Edges()
	rows = min(rows, edges[min(digestShards, len(edges)-1)])
	var sample wds.Sample
	for row := 0; row < rows; row += 1 + rows/digestSamples {
		if err := d.shards.Read(ctx, row, &sample); err != nil && !errors.Is(err, data.ErrDamaged) {
			return err
		}
		for _, f := range sample.Fields {
			h.Write(f.Data)
		}
	}
	return nil
}

// hashHDF5 hashes the first images, and every label.
func (d *Dataset) hashHDF5(ctx context.Context, h hash.Hash, rows int) error {
	images := sha256.New()
	if err := d.hashImages(ctx, images, min(rows, digestSamples), false); err != nil {
		return err
	}
	_, _ = io.WriteString(h, sumText(images))
	for row := range rows {
		writeUint64(h, uint64(d.h5.Class(row)))
	}
	return nil
}

func writeUint64(h hash.Hash, x uint64) { h.Write(binary.LittleEndian.AppendUint64(nil, x)) }

func sumText(h hash.Hash) string { return hex.EncodeToString(h.Sum(nil)[:16]) }
