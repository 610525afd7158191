package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image/png"
	"iter"
	"path"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/internal/prefetch"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/vision"
)

// classField is the field that holds a sample's class in the shards that are written.
const classField = "cls"

// Samples yields each sample as it would lie in a shard, in the dataset's own order. A sample is valid until the next.
// The sequence goes on after an error that is [data.ErrDamaged], and ends after any other.
func (d *Dataset) Samples(ctx context.Context) iter.Seq2[*wds.Sample, error] {
	return d.samplesIn(ctx, data.Order{Edges: d.Edges(), BatchSize: 1, NoShuffle: true})
}

// samplesIn is like Samples, for an order in which each batch has one row from each lane.
func (d *Dataset) samplesIn(ctx context.Context, order data.Order) iter.Seq2[*wds.Sample, error] {
	return func(yield func(*wds.Sample, error) bool) {
		sequence := order.Epoch(0)
		prefetcher := d.newPrefetcher(order, sequence)
		var sample wds.Sample
		var encoder png.Encoder
		encoder.BufferPool = new(oneBuffer)

		read := func(offset int) error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if prefetcher != nil && offset%order.BatchSize == 0 {
				if err := prefetcher.Before(offset); err != nil {
					return err
				}
			}
			row, _ := sequence.At(offset)
			switch {
			case d.shards != nil:
				return d.shards.Read(ctx, row, &sample)
			case d.files != nil:
				return d.readFile(ctx, row, &sample)
			}
			return d.encodeImage(ctx, row, &encoder, &sample)
		}
		for offset := range d.Len() {
			err := read(offset)
			if !yield(&sample, err) {
				return
			}
			if err != nil && !errors.Is(err, data.ErrDamaged) {
				return
			}
		}
	}
}

// newPrefetcher returns one that fetches several shards beyond those in use, since this reader does no slow work
// that would hide a download. It returns nil if the order has only one shard.
func (d *Dataset) newPrefetcher(order data.Order, sequence *data.Sequence) *prefetch.Prefetcher {
	const shardsAhead = 4
	shards := len(order.Edges) - 1
	if shards < 2 {
		return nil
	}
	p := &prefetch.Prefetcher{
		Prefetch:  d.Prefetch,
		Sequence:  sequence,
		Shards:    shards,
		BatchSize: order.BatchSize,
		Start:     1,
	}
	if order.NoShuffle { // a reader that stops within the first shard fetches no other
		p.Start = max(order.Edges[1], 1)
	}
	shardLength := d.Len()/shards + 1 // which is also the number of batches that a lane spends in a shard
	for i := 1; i <= max(1, shardsAhead/order.BatchSize); i++ {
		p.Lookahead = append(p.Lookahead, i*shardLength)
	}
	return p
}

// readFile makes a sample of a listed file, as it is.
func (d *Dataset) readFile(ctx context.Context, row int, dst *wds.Sample) error {
	name := d.files.Path(row)
	extension := strings.ToLower(path.Ext(name))
	dst.Key = strings.TrimSuffix(name, path.Ext(name)) // a damaged sample has one too

	var file bytes.Buffer
	if err := d.files.ReadFile(ctx, row, &file); err != nil {
		return err
	}
	field := strings.TrimPrefix(extension, ".")
	if !vision.HasImageExtension(name) {
		field = vision.Extension(file.Bytes()) // readers of shards go by the field's name
	}
	dst.Fields = imageFields(field, file.Bytes(), d.files.Class(row))
	return nil
}

// encodeImage makes a sample of an image that is stored as pixels.
func (d *Dataset) encodeImage(ctx context.Context, row int, encoder *png.Encoder, dst *wds.Sample) error {
	dst.Key = rowKey(row)
	var e data.Example
	if err := d.Read(ctx, row, &e); err != nil {
		return err
	}
	var file bytes.Buffer
	if err := encoder.Encode(&file, e.Image.Standard()); err != nil {
		return err
	}
	dst.Fields = imageFields("png", file.Bytes(), e.Label)
	return nil
}

func imageFields(field string, file []byte, class int) []wds.Field {
	return []wds.Field{{Name: field, Data: file}, {Name: classField, Data: []byte(strconv.Itoa(class))}}
}

// rowKey returns the key of a sample that has only a number.
func rowKey(row int) string { return fmt.Sprintf("%08d", row) }

// oneBuffer lets a PNG encoder keep its compressor. Making a new one takes most of the time for a small image.
type oneBuffer struct{ buffer *png.EncoderBuffer }

func (p *oneBuffer) Get() *png.EncoderBuffer  { return p.buffer }
func (p *oneBuffer) Put(b *png.EncoderBuffer) { p.buffer = b }
