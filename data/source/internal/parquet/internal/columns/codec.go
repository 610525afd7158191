package columns

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
)

// How far back compressed data may refer.
const (
	zstdWindow   = 128 << 20 // the most that its highest level uses
	snappyWindow = 8 << 20   // Google's compressor uses 64 KiB
)

// decompressors keeps one of each kind, since they are costly to make.
type decompressors struct {
	snappy snappyReader
	gzip   gzip.Reader
	zstd   *zstd.Decoder
}

// decompress returns a reader of r's content, which is valid until the next call.
func (d *decompressors) decompress(codec format.CompressionCodec, r *bufio.Reader) (_ io.Reader, err error) {
	switch codec {
	case format.Uncompressed:
		return r, nil
	case format.Snappy:
		d.snappy = snappyReader{from: r, out: d.snappy.out[:0]}
		_, err := binary.ReadUvarint(r) // the length, which the page's header has too
		return &d.snappy, err
	case format.Gzip:
		return &d.gzip, d.gzip.Reset(r)
	case format.Zstd:
		if d.zstd == nil {
			d.zstd, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindow))
			return d.zstd, err
		}
		return d.zstd, d.zstd.Reset(r)
	}
	return nil, fmt.Errorf("%v compression is not supported: write the file with snappy, zstd or gzip", codec)
}

// A snappyReader decompresses one block of Snappy as a stream, where libraries need all of it in memory.
type snappyReader struct {
	from    *bufio.Reader
	out     []byte // the latest output, which copies refer to
	read    int    // how much of out has been returned
	literal int64  // the bytes that are left of the current literal
}

func (s *snappyReader) Read(p []byte) (int, error) {
	const step = 32 << 10
	if s.read == len(s.out) && s.read > 2*snappyWindow {
		s.out = s.out[:copy(s.out, s.out[s.read-snappyWindow:])]
		s.read = snappyWindow
	}
	var err error
	for err == nil && len(s.out)-s.read < min(len(p), step) {
		if s.literal == 0 {
			err = s.readElement()
			continue
		}
		end := len(s.out)
		s.out = slices.Grow(s.out, step)
		var n int
		n, err = s.from.Read(s.out[end : end+int(min(s.literal, step))])
		s.out = s.out[:end+n]
		s.literal -= int64(n)
	}
	n := copy(p, s.out[s.read:])
	s.read += n
	return n, err
}

// readElement begins a literal, or makes a copy.
func (s *snappyReader) readElement() error {
	tag, err := s.from.ReadByte()
	if err != nil {
		return err
	}
	length := int(tag>>2) + 1
	var offset int64
	switch tag & 3 {
	case 0:
		s.literal = int64(length)
		if length > 60 {
			s.literal, err = s.readNumber(length - 60)
			s.literal++
		}
		return err
	case 1:
		length = int(tag>>2&7) + 4
		offset, err = s.readNumber(1)
		offset |= int64(tag>>5) << 8
	case 2:
		offset, err = s.readNumber(2)
	case 3:
		offset, err = s.readNumber(4)
	}
	if err != nil {
		return err
	}
	if offset == 0 || offset > int64(len(s.out)) {
		return fmt.Errorf("its snappy data refers %d bytes back, and can reach %d", offset, len(s.out))
	}
	start := len(s.out) - int(offset)
	for length > 0 { // a copy may overlap its own output
		n := min(length, len(s.out)-start)
		s.out = append(s.out, s.out[start:start+n]...)
		length -= n
	}
	return nil
}

func (s *snappyReader) readNumber(bytes int) (int64, error) {
	var number [1]int64
	err := readPacked(s.from, 8*bytes, number[:])
	return number[0], err
}
