package idx

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/gzip"

	"github.com/gaggle-ml/gaggle/tensor"
)

const (
	maxBytes      = 8 << 30 // in an array
	maxInflation  = 1032    // the greatest ratio by which DEFLATE can expand data
	unsignedBytes = 0x08    // IDX's code for the only type of element that is read
)

// readFile reads an IDX file of bytes, gzipped or not, which must have that many dimensions.
func readFile(fsys fs.FS, name string, dimensions int) (values []byte, shape []int, err error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, nil, err
	}

	buffered := bufio.NewReaderSize(f, 64<<10)
	if magic, _ := buffered.Peek(2); string(magic) != "\x1f\x8b" {
		return readArray(buffered, info.Size(), dimensions)
	}
	inflated, err := gzip.NewReader(buffered)
	if err != nil {
		return nil, nil, readError(err)
	}
	return readArray(inflated, maxInflation*info.Size(), dimensions)
}

// readArray reads the whole of r. That holds at most limit bytes, so a header that promises more is refused before any
// memory is allocated for it.
func readArray(r io.Reader, limit int64, dimensions int) (values []byte, shape []int, err error) {
	shape, err = readHeader(r, dimensions)
	if err != nil {
		return nil, nil, err
	}
	size, err := tensor.ByteSize(tensor.U8, shape)
	if err != nil || size == 0 || int64(size) > maxBytes {
		return nil, nil, fmt.Errorf("the header gives the shape %v: expected from 1 byte to 8 GiB", shape)
	}
	truncated := fmt.Errorf("truncated: the header promises the shape %v, and the file ends before its %d bytes",
		shape, size)
	if int64(headerSize(dimensions)+size) > limit {
		return nil, nil, truncated
	}

	values = make([]byte, size)
	_, err = io.ReadFull(r, values)
	if endedEarly(err) {
		return nil, nil, truncated
	}
	if err != nil {
		return nil, nil, readError(err)
	}

	// Reading to the end also checks gzip's checksum.
	_, err = io.ReadFull(r, make([]byte, 1))
	if err == nil {
		return nil, nil, fmt.Errorf("damaged: there is more in the file than the header's shape %v", shape)
	}
	if err != io.EOF {
		return nil, nil, readError(err)
	}
	return values, shape, nil
}

// headerSize returns the size of a header. That is a magic number and then each dimension, as big-endian uint32s. The
// magic number's last two bytes are the type of element and the number of dimensions.
func headerSize(dimensions int) int { return 4 + 4*dimensions }

// readHeader reads the header of an array of bytes with that many dimensions, and returns its shape.
func readHeader(r io.Reader, dimensions int) ([]int, error) {
	header := make([]byte, headerSize(dimensions))
	n, err := io.ReadFull(r, header)

	// A wrong magic number says more than an early end, so it is reported first.
	magic := unsignedBytes<<8 | uint32(dimensions)
	if n >= 4 && binary.BigEndian.Uint32(header) != magic {
		return nil, fmt.Errorf("not an IDX file of bytes in %d dimensions: expected it to begin %08x, found %x",
			dimensions, magic, header[:4])
	}
	if err != nil {
		return nil, readError(err)
	}

	shape := make([]int, dimensions)
	for i := range shape {
		shape[i] = int(binary.BigEndian.Uint32(header[4+4*i:]))
	}
	return shape, nil
}

func endedEarly(err error) bool { return err == io.EOF || errors.Is(err, io.ErrUnexpectedEOF) }

// readError says what a failed read means for the file.
func readError(err error) error {
	if endedEarly(err) {
		return errors.New("truncated: the file ends early")
	}
	return fmt.Errorf("damaged: %w", err)
}
