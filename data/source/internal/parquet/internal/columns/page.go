package columns

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"math/bits"
	"sync"

	"github.com/parquet-go/parquet-go/format"
)

// Null stands for a row without a value.
const Null = math.MinInt64

// MaxValueSize is the size of the largest text or binary value.
const MaxValueSize = 512 << 20

const (
	maxHeaderSize = 64 << 20 // of a page; old writers put its least and its greatest image there
	spareEntries  = 1 << 20  // how many more entries a dictionary may have than its row group has rows
)

// A Keeper takes a text or binary value, which is the next size bytes of r, and returns a number to stand for it.
type Keeper func(r io.Reader, size int64) (int64, error)

// Read returns a column's values in a row group: integers, the numbers that keep gives to text or bytes, and [Null].
// A value that rows share through a dictionary is kept once.
func (f *File) Read(group int, c Column, keep Keeper) ([]int64, error) {
	chunk := f.chunk(group, c)
	start := chunk.DataOffset
	if 0 < chunk.DictionaryOffset && chunk.DictionaryOffset < start {
		start = chunk.DictionaryOffset
	}
	b := spareBuffers.Get().(*buffers)
	defer spareBuffers.Put(b)
	r := &chunkReader{
		buffers: b,
		pages:   io.NewSectionReader(f.content, start, chunk.Size),
		codec:   chunk.Codec,
		column:  c,
		keep:    keep,
		rows:    f.Rows(group),
	}

	var err error
	if r.rows > 0 && (start < 0 || chunk.Size < 0 || chunk.Size > f.size-start) {
		err = errors.New("it lies outside the file")
	}
	for err == nil && len(r.values) < r.rows {
		err = r.readPage()
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it ends early")
	}
	if err != nil {
		return nil, fmt.Errorf("column %q of row group %d: %w", c.Name, group, err)
	}
	return r.values, nil
}

// buffers is the memory that reading a chunk needs, whatever its size.
type buffers struct {
	stored, page *bufio.Reader // before and after decompression
	decompressors
}

var spareBuffers = sync.Pool{New: func() any {
	return &buffers{stored: bufio.NewReaderSize(nil, 64<<10), page: bufio.NewReader(nil)}
}}

// A chunkReader reads the pages of a chunk in turn.
type chunkReader struct {
	*buffers
	pages  *io.SectionReader
	offset int64 // of the next page
	codec  format.CompressionCodec
	column Column
	keep   Keeper
	rows   int

	dictionary, values []int64
}

func (r *chunkReader) readPage() error {
	header, err := r.readHeader()
	if err != nil {
		return err
	}
	size := int64(header.CompressedPageSize)
	if size < 0 {
		return fmt.Errorf("a page claims %d bytes", size)
	}
	checksum := crc32.NewIEEE()
	r.stored.Reset(io.TeeReader(io.NewSectionReader(r.pages, r.offset, size), checksum))
	r.offset += size

	switch header.Type {
	case format.DictionaryPage:
		err = r.readDictionary(header)
	case format.DataPage:
		err = r.readDataV1(header)
	case format.DataPageV2:
		err = r.readDataV2(header)
	}
	if err != nil || header.CRC == 0 {
		return err
	}
	if _, err := r.stored.WriteTo(io.Discard); err != nil {
		return err
	}
	if checksum.Sum32() != uint32(header.CRC) {
		return errors.New("a page fails its checksum")
	}
	return nil
}

// readHeader reads a page's header. Only decoding it tells its length, so it tries ever longer reads.
func (r *chunkReader) readHeader() (*format.PageHeader, error) {
	left := r.pages.Size() - r.offset
	if left <= 0 {
		return nil, io.EOF
	}
	for size := int64(256); ; size *= 8 {
		b := make([]byte, min(size, left))
		if _, err := r.pages.ReadAt(b, r.offset); err != nil {
			return nil, err
		}
		var header format.PageHeader
		length, err := decodeThrift(b, &header)
		if err == nil {
			r.offset += int64(length)
			return &header, nil
		}
		if size >= min(left, maxHeaderSize) {
			return nil, fmt.Errorf("a page's header is damaged: %v", err)
		}
	}
}

// begin points r.page at the rest of the stored page, which holds size bytes once it is decompressed.
func (r *chunkReader) begin(codec format.CompressionCodec, size int32) error {
	content, err := r.decompress(codec, r.stored)
	r.page.Reset(io.LimitReader(content, int64(size)))
	return err
}

func (r *chunkReader) readDictionary(header *format.PageHeader) (err error) {
	count := int(header.DictionaryPageHeader.V.NumValues)
	if count < 0 || count > r.rows+spareEntries {
		return fmt.Errorf("its dictionary claims %d entries, for %d rows", count, r.rows)
	}
	if err := r.begin(r.codec, header.UncompressedPageSize); err != nil {
		return err
	}
	r.dictionary, err = r.readPlain(count)
	return err
}

// readDataV1 reads a page whose levels are compressed with its values.
func (r *chunkReader) readDataV1(header *format.PageHeader) error {
	page := header.DataPageHeader.V
	if err := r.begin(r.codec, header.UncompressedPageSize); err != nil {
		return err
	}
	var length int64
	if r.column.optional > 0 {
		if page.DefinitionLevelEncoding != format.RLE {
			return fmt.Errorf("nulls in the encoding %v are not supported", page.DefinitionLevelEncoding)
		}
		var err error
		if length, err = readLittleEndian(r.page, 4); err != nil {
			return err
		}
	}
	rows, present, err := r.readLevels(r.page, length, int(page.NumValues))
	if err != nil {
		return err
	}
	return r.fill(rows, present, page.Encoding)
}

// readDataV2 reads a page whose levels come first, and are never compressed.
func (r *chunkReader) readDataV2(header *format.PageHeader) error {
	page := header.DataPageHeaderV2.V
	if _, err := r.stored.Discard(int(page.RepetitionLevelsByteLength)); err != nil {
		return err
	}
	rows, present, err := r.readLevels(r.stored, int64(page.DefinitionLevelsByteLength), int(page.NumValues))
	if err != nil {
		return err
	}
	codec := r.codec
	if present == 0 || page.IsCompressed.Valid && !page.IsCompressed.V {
		codec = format.Uncompressed
	}
	if err := r.begin(codec, header.UncompressedPageSize); err != nil {
		return err
	}
	return r.fill(rows, present, page.Encoding)
}

// readLevels reads the definition levels of a page's rows, which take length bytes and say which of them are null.
// It returns a value for each row, which so far is Null or not, and the number that are not.
func (r *chunkReader) readLevels(from io.Reader, length int64, count int) (rows []int64, present int, err error) {
	if count < 0 || count > r.rows-len(r.values) {
		return nil, 0, fmt.Errorf("a page claims %d rows, of the %d that are left", count, r.rows-len(r.values))
	}
	encoded := bufio.NewReader(io.LimitReader(from, length))
	rows = make([]int64, count)
	if r.column.optional > 0 {
		err = readRuns(encoded, bits.Len(uint(r.column.optional)), rows)
	}
	for i, level := range rows {
		if level == int64(r.column.optional) {
			present++
		} else {
			rows[i] = Null
		}
	}
	_, restErr := encoded.WriteTo(io.Discard)
	return rows, present, cmp.Or(err, restErr)
}

// fill gives a page's values to the rows that are not null, and appends the rows to the result.
func (r *chunkReader) fill(rows []int64, present int, encoding format.Encoding) error {
	values, err := r.readValues(encoding, present)
	if err != nil {
		return err
	}
	for _, value := range rows {
		if value != Null {
			value, values = values[0], values[1:]
		}
		r.values = append(r.values, value)
	}
	return nil
}
