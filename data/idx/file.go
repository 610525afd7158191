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
	maxBytes      = 8 << 30
	maxInflation  = 1032 // DEFLATE cannot expand further
	unsignedBytes = 0x08 // the only element type in use
)

func readFile(fsys fs.FS, name string, dimensions int) ([]byte, []int, error) {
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
		return nil, nil, describe(err)
	}
	return readArray(inflated, maxInflation*info.Size(), dimensions)
}

// readArray reads the whole of r, which holds at most limit bytes.
func readArray(r io.Reader, limit int64, dimensions int) ([]byte, []int, error) {
	header := make([]byte, 4+4*dimensions)
	n, err := io.ReadFull(r, header)
	if want := unsignedBytes<<8 | uint32(dimensions); n >= 4 && binary.BigEndian.Uint32(header) != want {
		return nil, nil, fmt.Errorf("not an IDX file of bytes in %d dimensions: expected it to begin %08x, found %x", dimensions, want, header[:4])
	} else if err != nil {
		return nil, nil, describe(err)
	}
	shape := make([]int, dimensions)
	for i := range shape {
		shape[i] = int(binary.BigEndian.Uint32(header[4+4*i:]))
	}
	size, err := tensor.ByteSize(tensor.U8, shape)
	if err != nil || size == 0 || int64(size) > maxBytes {
		return nil, nil, fmt.Errorf("the header gives the shape %v: expected from 1 byte to 8 GiB", shape)
	}
	truncated := fmt.Errorf("truncated: the header promises the shape %v, and the file ends before its %d bytes", shape, size)
	if int64(len(header)+size) > limit {
		return nil, nil, truncated
	}
	values := make([]byte, size)
	if _, err := io.ReadFull(r, values); endedEarly(err) {
		return nil, nil, truncated
	} else if err != nil {
		return nil, nil, describe(err)
	}
	// Reading to the end also checks gzip's checksum.
	if _, err := io.ReadFull(r, header[:1]); err == nil {
		return nil, nil, fmt.Errorf("damaged: there is more in the file than the header's shape %v", shape)
	} else if err != io.EOF {
		return nil, nil, describe(err)
	}
	return values, shape, nil
}

func endedEarly(err error) bool { return err == io.EOF || errors.Is(err, io.ErrUnexpectedEOF) }

func describe(err error) error {
	if endedEarly(err) {
		return errors.New("truncated: the file ends early")
	}
	return fmt.Errorf("damaged: %w", err)
}
