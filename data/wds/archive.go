package wds

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

const (
	blockSize   = 512     // a tar file is made of blocks: each header is one, and content is padded to whole ones
	maxName     = 4096    // bytes in the name of a member
	maxFileSize = 1 << 50 // of a shard or a member; it keeps offsets from overflowing
)

// The offsets and lengths of the fields of a tar header. The name comes first.
const (
	nameLen    = 100
	sizeAt     = 124
	sizeLen    = 12
	checksumAt = 148
	typeflagAt = 156
	prefixAt   = 345 // of the first part of a name that is longer than nameLen
)

var zeroBlock [blockSize]byte // marks the end of a tar file

// An archive steps through the members of a plain tar file. Unlike a [tar.Reader], it knows at which offset each lies.
type archive struct {
	r      *bufio.Reader
	file   *io.SectionReader // what r reads, if content can be skipped by seeking; nil for a stream
	offset int64             // of the next byte of r

	// The current member.
	name       []byte // valid until the next call of next
	typeflag   byte
	start, end int64 // the offsets of its content
}

func streamArchive(r io.Reader) *archive { return &archive{r: bufio.NewReaderSize(r, 256<<10)} }

func fileArchive(r io.ReaderAt, size int64) *archive {
	file := io.NewSectionReader(r, 0, size)
	return &archive{r: bufio.NewReaderSize(file, 16<<10), file: file}
}

// size returns the size of the current member's content.
func (a *archive) size() int64 { return a.end - a.start }

// Read reads on from the current offset, without regard to members.
func (a *archive) Read(p []byte) (int, error) {
	n, err := a.r.Read(p)
	a.offset += int64(n)
	return n, err
}

// next moves to the start of the next member's content, or returns io.EOF.
func (a *archive) next() error {
	headerAt := (a.end + blockSize - 1) &^ (blockSize - 1)
	if err := a.skipTo(headerAt); err != nil {
		return a.explainEOF(err)
	}

	block, err := a.r.Peek(blockSize)
	switch {
	case err != nil && err != io.EOF:
		return err
	case bytes.Equal(block, zeroBlock[:]):
		return io.EOF
	case len(block) == 0 && headerAt > 0: // some writers leave out the end marker
		return io.EOF
	case headerAt == 0 && !isHeader(block):
		return fmt.Errorf("not a tar file: it begins %.40q", block)
	case len(block) < blockSize:
		return fmt.Errorf("truncated in the header at byte %d", headerAt)
	}

	size, ok := a.readHeaderFast()
	if !ok {
		size, err = a.readHeader()
		if err != nil {
			return fmt.Errorf("the header at byte %d: %w", headerAt, err)
		}
	}
	a.start = a.offset
	a.end = a.offset + size
	return nil
}

// readHeaderFast is readHeader for a regular file whose name and size are all in its own header. For any other member,
// it reads nothing and returns false. Nearly all members are such files, and archive/tar takes several times as long
// over them, which shows when the first batch waits for sixteen shards.
func (a *archive) readHeaderFast() (size int64, ok bool) {
	blocks, _ := a.r.Peek(blockSize)
	if blocks[typeflagAt] == tar.TypeXHeader {
		// Python's webdataset gives each file a pax header, for a fractional time. That and its records are two blocks.
		blocks, _ = a.r.Peek(3 * blockSize)
		if len(blocks) < 3*blockSize || !canIgnorePax(blocks) {
			return 0, false
		}
	}

	header := blocks[len(blocks)-blockSize:]
	size, ok = parseOctal(header[sizeAt:][:sizeLen])
	if !ok || header[typeflagAt] != tar.TypeReg || header[prefixAt] != 0 || !isHeader(header) {
		return 0, false
	}
	name, _, _ := bytes.Cut(header[:nameLen], []byte{0})
	a.name = append(a.name[:0], name...)
	a.typeflag = tar.TypeReg
	err := a.skipTo(a.offset + int64(len(blocks)))
	return size, err == nil
}

// canIgnorePax reports whether blocks begins with a pax header that has one block of records, none of which changes
// the next member's name or where its content lies.
func canIgnorePax(blocks []byte) bool {
	size, ok := parseOctal(blocks[sizeAt:][:sizeLen])
	if !ok || size == 0 || size > blockSize || !isHeader(blocks) {
		return false
	}
	records := blocks[blockSize:][:size]
	return !bytes.Contains(records, []byte("path=")) &&
		!bytes.Contains(records, []byte("size=")) &&
		!bytes.Contains(records, []byte("GNU."))
}

// readHeader reads a member's header, with any extensions before it, and sets a.name and a.typeflag. It returns the
// size of the content.
func (a *archive) readHeader() (size int64, err error) {
	h, err := tar.NewReader(a).Next()
	if err == io.EOF {
		return 0, io.ErrUnexpectedEOF // an extension with no member after it
	}
	if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // no path is insecure, since nothing is extracted
		return 0, err
	}
	switch {
	case len(h.Name) > maxName:
		return 0, fmt.Errorf("a name has %d bytes, and the limit is %d", len(h.Name), maxName)
	case isSparse(h):
		return 0, fmt.Errorf("%s is stored as a sparse file, which cannot be read in place", h.Name)
	case h.Size > maxFileSize:
		return 0, fmt.Errorf("%s claims %d bytes", h.Name, h.Size)
	}

	a.name = append(a.name[:0], h.Name...)
	a.typeflag = h.Typeflag
	switch h.Typeflag {
	case tar.TypeLink, tar.TypeSymlink, tar.TypeChar, tar.TypeBlock, tar.TypeDir, tar.TypeFifo:
		return 0, nil // these have no content, whatever size they give
	case tar.TypeCont:
		a.typeflag = tar.TypeReg
	}
	return h.Size, nil
}

func isSparse(h *tar.Header) bool {
	for key := range h.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return h.Typeflag == tar.TypeGNUSparse
}

// skipTo moves forward to an offset. It seeks if it can and the offset is beyond the buffer.
func (a *archive) skipTo(offset int64) error {
	if a.file != nil && offset-a.offset > int64(a.r.Buffered()) {
		if offset > a.file.Size() {
			return io.EOF
		}
		_, err := a.file.Seek(offset, io.SeekStart)
		a.r.Reset(a.file)
		a.offset = offset
		return err
	}
	for a.offset < offset {
		n, err := a.r.Discard(int(min(offset-a.offset, 1<<30)))
		a.offset += int64(n)
		if err != nil {
			return err
		}
	}
	return nil
}

// readContent reads the current member into buf. That grows only as bytes arrive, so a false size takes no memory.
func (a *archive) readContent(buf []byte) ([]byte, error) {
	if a.size() > maxSampleBytes {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", a.name, a.size(), maxSampleBytes)
	}
	b := bytes.NewBuffer(buf[:0])
	_, err := io.CopyN(b, a, a.size())
	return b.Bytes(), a.explainEOF(err)
}

// explainEOF turns an end of the file within the current member into an error that names it.
func (a *archive) explainEOF(err error) error {
	if err == io.EOF || err == io.ErrUnexpectedEOF {
		return fmt.Errorf("truncated in %s, which should end at byte %d", a.name, a.end)
	}
	return err
}

// isTar reports whether a file that begins with head is a plain tar file, which may be empty.
func isTar(head []byte) bool { return isHeader(head) || bytes.Equal(head, zeroBlock[:]) }

// isHeader reports whether block begins with a tar header that has the right checksum.
func isHeader(block []byte) bool {
	if len(block) < blockSize {
		return false
	}
	field := block[checksumAt:typeflagAt]
	want, ok := parseOctal(field)

	// The checksum is the sum of all bytes. They are added eight at a time into four 16-bit lanes, each of which takes
	// 128 bytes and so cannot overflow.
	const evenBytes = 0x00ff00ff00ff00ff
	var lanes uint64
	for b := block[:blockSize]; len(b) >= 8; b = b[8:] {
		word := binary.LittleEndian.Uint64(b)
		lanes += word&evenBytes + word>>8&evenBytes
	}
	sum := int64(lanes&0xffff + lanes>>16&0xffff + lanes>>32&0xffff + lanes>>48)

	for _, b := range field { // the checksum's own field counts as spaces
		sum += ' ' - int64(b)
	}
	return ok && sum == want
}

// parseOctal parses a number in a tar header, which may be padded with spaces or NULs.
func parseOctal(field []byte) (n int64, ok bool) {
	digits := bytes.Trim(field, " \x00")
	for _, d := range digits {
		if d < '0' || d > '7' {
			return 0, false
		}
		n = n<<3 | int64(d-'0')
	}
	return n, len(digits) > 0
}

// splitName splits a member's name, at the first dot of its last part, into a key and a field. It returns false if the
// member is no part of a sample: if it has no such dot, lies under a name like __meta__, or is hidden, as are the files
// that macOS adds to archives.
func splitName(name []byte) (key, field []byte, ok bool) {
	top, _, _ := bytes.Cut(name, []byte("/"))
	if len(top) >= 4 && bytes.HasPrefix(top, []byte("__")) && bytes.HasSuffix(top, []byte("__")) {
		return nil, nil, false
	}
	base := bytes.LastIndexByte(name, '/') + 1
	dot := bytes.IndexByte(name[base:], '.')
	if dot <= 0 {
		return nil, nil, false
	}
	return name[:base+dot], name[base+dot+1:], true
}
