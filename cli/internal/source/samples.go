package source

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"iter"
	"path"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/wds"
)

// Samples yields each sample as it would lie in a shard, in the dataset's own order. It is valid until the next.
func (s *Source) Samples(ctx context.Context) iter.Seq2[*wds.Sample, error] {
	return s.samplesIn(ctx, data.Order{Edges: data.Edges(s.Examples), BatchSize: 1, NoShuffle: true})
}

// samplesIn needs an order with a row a lane in each batch.
func (s *Source) samplesIn(ctx context.Context, order data.Order) iter.Seq2[*wds.Sample, error] {
	return func(yield func(*wds.Sample, error) bool) {
		var sample wds.Sample
		ahead := lookahead{shards: s.shards, order: order}
		for sequence, at := order.Epoch(0), 0; at < s.Len(); at++ {
			row, _ := sequence.At(at)
			err := context.Cause(ctx)
			if err == nil {
				err = ahead.hint(sequence, at)
			}
			if err == nil {
				err = s.sample(ctx, row, &sample)
			}
			if !yield(&sample, err) || err != nil && !errors.Is(err, data.ErrDamaged) {
				return
			}
		}
	}
}

// sample gives an image that is not in a shard the fields that it would have there: its file, and its class.
func (s *Source) sample(ctx context.Context, row int, dst *wds.Sample) error {
	if s.shards != nil {
		return s.shards.Read(ctx, row, dst)
	}
	var file bytes.Buffer
	var e data.Example
	key, field := rowKey(row), "png"
	dst.Key = key // a damaged sample has one too
	if s.folder != nil {
		extension := path.Ext(s.folder.Path(row))
		key, field = strings.TrimSuffix(s.folder.Path(row), extension), strings.ToLower(strings.TrimPrefix(extension, "."))
		dst.Key, e.Label = key, s.folder.Class(row)
		if err := s.folder.ReadFile(row, &file); err != nil {
			return err
		}
	} else if err := s.Examples.Read(ctx, row, &e); err != nil {
		return err
	} else if err := encoder.Encode(&file, e.Image.Standard()); err != nil {
		return err
	}
	if !isImageField(field) {
		_, field, _ = image.DecodeConfig(bytes.NewReader(file.Bytes()))
	}
	*dst = wds.Sample{Key: key, Fields: []wds.Field{{Name: field, Data: file.Bytes()}, {Name: "cls", Data: []byte(strconv.Itoa(e.Label))}}}
	return nil
}

func rowKey(row int) string { return fmt.Sprintf("%08d", row) }

func isImageField(name string) bool {
	return hasExtension("."+name, ".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
}

// An encoder that makes its compressor anew spends most of its time on that, for a small image.
var encoder = png.Encoder{BufferPool: make(bufferPool, 1)}

type bufferPool chan *png.EncoderBuffer

func (p bufferPool) Get() *png.EncoderBuffer {
	select {
	case b := <-p:
		return b
	default:
		return nil
	}
}

func (p bufferPool) Put(b *png.EncoderBuffer) {
	select {
	case p <- b:
	default:
	}
}
