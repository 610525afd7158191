package columns

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/format"
)

// readValues reads the values of the current page.
func (r *chunkReader) readValues(encoding format.Encoding, count int) ([]int64, error) {
	integers := r.column.Kind == Integer
	switch {
	case count == 0:
		return nil, nil
	case encoding == format.Plain:
		return r.readPlain(count)
	case encoding == format.PlainDictionary || encoding == format.RLEDictionary: //nolint:staticcheck // older files
		return r.readEntries(count)
	case encoding == format.DeltaBinaryPacked && integers:
		return readDeltas(r.page, count, r.column.physical)
	case encoding == format.DeltaLengthByteArray && !integers:
		return r.readSuffixes(count, nil)
	case encoding == format.DeltaByteArray && !integers:
		prefixes, err := readDeltas(r.page, count, format.Int32)
		if err != nil {
			return nil, err
		}
		return r.readSuffixes(count, prefixes)
	}
	return nil, fmt.Errorf("the encoding %v is not supported", encoding)
}

// readPlain reads integers, or values that each follow their length.
func (r *chunkReader) readPlain(count int) ([]int64, error) {
	width := 4
	if r.column.physical == format.Int64 {
		width = 8
	}
	values := make([]int64, count)
	for i := range values {
		value, err := readLittleEndian(r.page, width)
		if err == nil && r.column.Kind != Integer {
			value, err = r.keepNext(r.page, value)
		}
		if err != nil {
			return nil, err
		}
		values[i] = value
	}
	return values, nil
}

func (r *chunkReader) keepNext(from io.Reader, size int64) (int64, error) {
	if size < 0 || size > MaxValueSize {
		return 0, fmt.Errorf("a value claims %d bytes, and the limit is %d MiB", size, MaxValueSize>>20)
	}
	return r.keep(from, size)
}

// readEntries reads positions in the dictionary, and returns what it has there.
func (r *chunkReader) readEntries(count int) ([]int64, error) {
	width, err := r.page.ReadByte()
	if err != nil {
		return nil, err
	}
	values := make([]int64, count)
	if err := readRuns(r.page, int(width), values); err != nil {
		return nil, err
	}
	for i, entry := range values {
		if uint64(entry) >= uint64(len(r.dictionary)) {
			return nil, fmt.Errorf("there is no entry %d in a dictionary of %d", entry, len(r.dictionary))
		}
		values[i] = r.dictionary[entry]
	}
	return values, nil
}

// readSuffixes reads the lengths of all values, and then their bytes. If there are prefixes, each value begins with
// that many bytes of the one before, which are not stored again.
func (r *chunkReader) readSuffixes(count int, prefixes []int64) ([]int64, error) {
	values, err := readDeltas(r.page, count, format.Int32)
	if err != nil {
		return nil, err
	}
	var last bytes.Buffer
	for i, size := range values {
		var from io.Reader = r.page
		if prefixes != nil {
			prefix := prefixes[i]
			if prefix < 0 || prefix > int64(last.Len()) {
				return nil, fmt.Errorf("a value shares %d bytes with one of %d", prefix, last.Len())
			}
			last.Truncate(int(prefix))
			from = io.MultiReader(bytes.NewReader(last.Bytes()), io.TeeReader(r.page, &last))
			size += prefix
		}
		if values[i], err = r.keepNext(from, size); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// readLittleEndian reads a signed integer of 4 or 8 bytes.
func readLittleEndian(r *bufio.Reader, width int) (int64, error) {
	b, err := r.Peek(width)
	if err != nil {
		return 0, err
	}
	_, _ = r.Discard(width)
	if width == 4 {
		return int64(int32(binary.LittleEndian.Uint32(b))), nil
	}
	return int64(binary.LittleEndian.Uint64(b)), nil
}

// readRuns fills dst from runs that either repeat one value, or pack several in groups of eight.
func readRuns(r *bufio.Reader, width int, dst []int64) error {
	for len(dst) > 0 {
		header, err := binary.ReadUvarint(r)
		if err != nil {
			return err
		}
		count := int(min(header>>1, uint64(len(dst))))
		if header&1 == 1 {
			count = min(8*count, len(dst))
			err = readPacked(r, width, dst[:count])
		} else {
			err = readPacked(r, (width+7)&^7, dst[:1])
			for i := range count {
				dst[i] = dst[0]
			}
		}
		if err != nil {
			return err
		}
		dst = dst[count:]
	}
	return nil
}

// readPacked fills dst with values of width bits, the lowest bit first.
func readPacked(r *bufio.Reader, width int, dst []int64) (err error) {
	var b byte
	left := 0 // the bits of b that are unused
	for i := range dst {
		dst[i] = 0
		for done := 0; done < width; {
			if left == 0 {
				if b, err = r.ReadByte(); err != nil {
					return err
				}
				left = 8
			}
			n := min(left, width-done)
			dst[i] |= int64(b) & (1<<n - 1) << done
			b >>= n
			left -= n
			done += n
		}
	}
	return nil
}

// readDeltas reads count integers, at least one, that are stored as the first and then blocks of differences.
// A block has the least of its differences, and runs of what they exceed that by, each packed in its own width.
func readDeltas(r *bufio.Reader, count int, physical format.Type) ([]int64, error) {
	const maxBlockSize = 1 << 16
	blockSize, err1 := binary.ReadUvarint(r)
	runs, err2 := binary.ReadUvarint(r)
	total, err3 := binary.ReadUvarint(r)
	value, err4 := binary.ReadVarint(r)
	if err := cmp.Or(err1, err2, err3, err4); err != nil {
		return nil, err
	}
	if blockSize > maxBlockSize || runs == 0 || runs > blockSize || total != uint64(count) {
		return nil, errors.New("a page of differences is damaged")
	}

	values := append(make([]int64, 0, count), value)
	widths, run := make([]byte, runs), make([]int64, blockSize/runs)
	for len(values) < count {
		least, err1 := binary.ReadVarint(r)
		_, err2 := io.ReadFull(r, widths)
		if err := cmp.Or(err1, err2); err != nil {
			return nil, err
		}
		for i := 0; i < len(widths) && len(values) < count; i++ {
			if err := readPacked(r, int(widths[i]), run); err != nil {
				return nil, err
			}
			for _, excess := range run[:min(len(run), count-len(values))] {
				value += least + excess
				if physical == format.Int32 {
					value = int64(int32(value))
				}
				values = append(values, value)
			}
		}
	}
	return values, nil
}
