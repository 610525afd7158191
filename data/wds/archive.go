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
	blockSize = 512
	maxName   = 4096
	maxMember = 1 << 50 // keeps offsets from overflowing
)

// Places in a header.
const sizeAt, checksumAt, typeAt, prefixAt = 124, 148, 156, 345

var zeroBlock [blockSize]byte

// An archive steps through the members of a plain tar file, and knows where each lies.
type archive struct {
	r      *bufio.Reader
	file   *io.SectionReader // under r, if content can be skipped unread
	offset int64             // of what r gives next

	// The current member.
	name       []byte
	kind       byte // its tar type
	start, end int64
}

func streamArchive(r io.Reader) *archive { return &archive{r: bufio.NewReaderSize(r, 256<<10)} }

func fileArchive(r io.ReaderAt, size int64) *archive {
	file := io.NewSectionReader(r, 0, size)
	return &archive{r: bufio.NewReaderSize(file, 16<<10), file: file}
}

// Read reads on from the current place, without regard to members.
func (a *archive) Read(p []byte) (int, error) {
	n, err := a.r.Read(p)
	a.offset += int64(n)
	return n, err
}

// next moves to the next member, or returns io.EOF.
func (a *archive) next() error {
	if err := a.skipTo((a.end + blockSize - 1) &^ (blockSize - 1)); err != nil {
		return a.cut(err)
	}
	at := a.offset
	block, err := a.r.Peek(blockSize)
	switch {
	case err != nil && err != io.EOF:
		return err
	case len(block) == 0 && at > 0, bytes.Equal(block, zeroBlock[:]):
		return io.EOF
	case at == 0 && !isHeader(block):
		return fmt.Errorf("not a tar file: it begins %.40q", block)
	case len(block) < blockSize:
		return fmt.Errorf("truncated in the header at byte %d", at)
	}
	size, ok := a.plainHeader()
	if !ok {
		if size, err = a.anyHeader(); err != nil {
			return fmt.Errorf("the header at byte %d: %w", at, err)
		}
	}
	a.start, a.end = a.offset, a.offset+size
	return nil
}

// plainHeader reads the header of a regular file that has no extensions of consequence. Nearly all are such, and
// archive/tar would take several times as long over them, which shows when the first batch waits for sixteen shards.
func (a *archive) plainHeader() (size int64, ok bool) {
	blocks, _ := a.r.Peek(blockSize)
	if blocks[typeAt] == tar.TypeXHeader { // webdataset gives each file one, for a fractional time
		if blocks, _ = a.r.Peek(3 * blockSize); len(blocks) < 3*blockSize || !isIdlePax(blocks) {
			return 0, false
		}
	}
	block := blocks[len(blocks)-blockSize:]
	size, ok = octal(block[sizeAt:][:12])
	if !ok || block[typeAt] != tar.TypeReg || block[prefixAt] != 0 || !isHeader(block) {
		return 0, false
	}
	name, _, _ := bytes.Cut(block[:100], []byte{0})
	a.name, a.kind = append(a.name[:0], name...), tar.TypeReg
	return size, a.skipTo(a.offset+int64(len(blocks))) == nil
}

// isIdlePax reports whether a pax header has one block of records, which change neither a name nor where content lies.
func isIdlePax(blocks []byte) bool {
	size, ok := octal(blocks[sizeAt:][:12])
	if !ok || size == 0 || size > blockSize || !isHeader(blocks) {
		return false
	}
	records := blocks[blockSize:][:size]
	return !bytes.Contains(records, []byte("path=")) && !bytes.Contains(records, []byte("size=")) && !bytes.Contains(records, []byte("GNU."))
}

func (a *archive) anyHeader() (size int64, err error) {
	h, err := tar.NewReader(a).Next()
	if err == io.EOF {
		return 0, io.ErrUnexpectedEOF // an extension with no member after it
	} else if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // nothing is extracted
		return 0, err
	}
	sparse := h.Typeflag == tar.TypeGNUSparse
	for key := range h.PAXRecords {
		sparse = sparse || strings.HasPrefix(key, "GNU.sparse.")
	}
	switch {
	case len(h.Name) > maxName:
		return 0, fmt.Errorf("a name has %d bytes, and the limit is %d", len(h.Name), maxName)
	case sparse:
		return 0, fmt.Errorf("%s is stored as a sparse file, which cannot be read in place", h.Name)
	case h.Size > maxMember:
		return 0, fmt.Errorf("%s claims %d bytes", h.Name, h.Size)
	}
	a.name, a.kind = append(a.name[:0], h.Name...), h.Typeflag
	switch h.Typeflag {
	case tar.TypeLink, tar.TypeSymlink, tar.TypeChar, tar.TypeBlock, tar.TypeDir, tar.TypeFifo:
		return 0, nil
	case tar.TypeCont:
		a.kind = tar.TypeReg
	}
	return h.Size, nil
}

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
		if a.offset += int64(n); err != nil {
			return err
		}
	}
	return nil
}

// content reads the current member into buf, which grows only as bytes arrive.
func (a *archive) content(buf []byte) ([]byte, error) {
	if a.end-a.start > maxSample {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d", a.name, a.end-a.start, maxSample)
	}
	b := bytes.NewBuffer(buf[:0])
	_, err := io.CopyN(b, a, a.end-a.start)
	return b.Bytes(), a.cut(err)
}

// cut explains an early end of the file.
func (a *archive) cut(err error) error {
	if err == io.EOF || err == io.ErrUnexpectedEOF {
		return fmt.Errorf("truncated in %s, which should end at byte %d", a.name, a.end)
	}
	return err
}

// isHeader reports whether block begins with a tar header that has the right checksum.
func isHeader(block []byte) bool {
	if len(block) < blockSize {
		return false
	}
	want, ok := octal(block[checksumAt:typeAt])
	const evenBytes = 0x00ff00ff00ff00ff
	var lanes uint64 // four sums of 16 bits, none above 128 × 255
	for b := block[:blockSize]; len(b) >= 8; b = b[8:] {
		word := binary.LittleEndian.Uint64(b)
		lanes += word&evenBytes + word>>8&evenBytes
	}
	sum := int64(lanes&0xffff + lanes>>16&0xffff + lanes>>32&0xffff + lanes>>48)
	for _, b := range block[checksumAt:typeAt] { // the checksum counts as spaces
		sum += ' ' - int64(b)
	}
	return ok && sum == want
}

func octal(field []byte) (n int64, ok bool) {
	digits := bytes.Trim(field, " \x00")
	for _, d := range digits {
		if d < '0' || d > '7' {
			return 0, false
		}
		n = n<<3 | int64(d-'0')
	}
	return n, len(digits) > 0
}

// splitName returns the key and field of a file, or false if it is no part of a sample. Hidden files never are, which
// covers what macOS leaves in archives.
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
