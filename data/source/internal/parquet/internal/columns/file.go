// Package columns reads the columns of a Parquet file as streams.
//
// Footers and the headers of pages are decoded by parquet-go. Its own readers are not used, since they hold a whole
// page in memory, and pyarrow puts 1,024 images in a page whatever their size.
package columns

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const (
	magic          = "PAR1" // begins and ends a file
	encryptedMagic = "PARE"
	tailSize       = 8 // the footer's length, and the magic
)

const (
	maxFooterSize = 256 << 20
	maxNesting    = 32      // of a schema, and of Thrift's structures
	maxNameSize   = 1 << 10 // of a column, with the groups above it

	// spareRows is how many more rows than bytes a file may have. A few bytes can claim any number of equal rows.
	spareRows = 1 << 16
)

// A Column is a leaf of the schema that has one value, or a null, in each row.
type Column struct {
	Name string // with those of the groups above it, as in "image.bytes"
	Kind Kind

	index    int // among all leaves
	physical format.Type
	optional int // how many of it and the groups above it may be null
}

// A Kind says what a column holds.
type Kind int

// The kinds.
const (
	Other Kind = iota
	Integer
	Text
	Binary
)

// A File is the footer of a Parquet file, and the way to its pages. It is safe for concurrent use.
type File struct {
	Columns  []Column
	Checksum [sha256.Size]byte // of the footer

	content io.ReaderAt
	size    int64
	footer  footer
}

// footer is the part of [format.FileMetaData] that is needed. The whole takes ten times the memory.
type footer struct {
	Schema   []format.SchemaElement `thrift:"2,required"`
	Groups   []rowGroup             `thrift:"4,required"`
	Metadata []format.KeyValue      `thrift:"5,optional"`
}

type rowGroup struct {
	Chunks []struct {
		Chunk chunk `thrift:"3,required"`
	} `thrift:"1,required"`
	Rows int64 `thrift:"3,required"`
}

// A chunk is the pages of one column in one row group.
type chunk struct {
	Codec            format.CompressionCodec `thrift:"4,required"`
	UnpackedSize     int64                   `thrift:"6,required"`
	Size             int64                   `thrift:"7,required"`
	DataOffset       int64                   `thrift:"9,required"`
	DictionaryOffset int64                   `thrift:"11,optional"`
	Statistics       struct {
		Nulls thrift.Null[int64] `thrift:"3,optional"`
	} `thrift:"12,optional"`
}

// Sniff reports whether content begins as a Parquet file does.
func Sniff(content io.ReaderAt) bool {
	var head [len(magic)]byte
	_, _ = content.ReadAt(head[:], 0)
	return string(head[:]) == magic || string(head[:]) == encryptedMagic
}

// Open reads the footer of a file of size bytes.
func Open(content io.ReaderAt, size int64) (*File, error) {
	f := &File{content: content, size: size}
	if err := f.readFooter(); err != nil {
		return nil, err
	}
	leaves, err := f.listColumns()
	if err != nil {
		return nil, err
	}
	rowsLeft := size + spareRows
	for i, g := range f.footer.Groups {
		if len(g.Chunks) != leaves {
			return nil, fmt.Errorf("row group %d has %d columns, expected %d", i, len(g.Chunks), leaves)
		}
		if g.Rows < 0 || g.Rows > rowsLeft {
			return nil, fmt.Errorf("row group %d claims %d rows, in a file of %d bytes", i, g.Rows, size)
		}
		rowsLeft -= g.Rows
	}
	return f, nil
}

func (f *File) readFooter() error {
	if !Sniff(f.content) {
		return errors.New("it is not a Parquet file")
	}
	var tail [tailSize]byte
	if _, err := f.content.ReadAt(tail[:], max(0, f.size-tailSize)); err != nil && err != io.EOF {
		return err
	}
	length, end := int64(binary.LittleEndian.Uint32(tail[:])), string(tail[4:])
	switch {
	case end == encryptedMagic:
		return errors.New("encrypted Parquet files are not supported")
	case end != magic:
		return errors.New("it has no footer, so it was cut short or is still being written")
	case length > f.size-tailSize:
		return fmt.Errorf("its footer claims %d bytes, in a file of %d", length, f.size)
	case length > maxFooterSize:
		return fmt.Errorf("its footer takes %d bytes, and the limit is %d MiB", length, maxFooterSize>>20)
	}
	encoded := make([]byte, length)
	if _, err := f.content.ReadAt(encoded, f.size-tailSize-length); err != nil {
		return err
	}
	f.Checksum = sha256.Sum256(encoded)
	if _, err := decodeThrift(encoded, &f.footer); err != nil {
		return fmt.Errorf("its footer is damaged: %w", err)
	}
	return nil
}

// listColumns fills f.Columns from the schema, a tree that is listed depth first. It returns the number of leaves.
func (f *File) listColumns() (leaves int, err error) {
	schema := f.footer.Schema
	var visit func(parent Column, repeated bool, depth int) error
	visit = func(parent Column, repeated bool, depth int) error {
		if len(schema) == 0 || depth > maxNesting || len(parent.Name)+len(schema[0].Name) > maxNameSize {
			return errors.New("its schema is damaged")
		}
		e := schema[0]
		schema = schema[1:]

		c := Column{Kind: kindOf(e), index: leaves, physical: e.Type.V, optional: parent.optional}
		if depth > 0 { // the root's name and repetition mean nothing
			c.Name = e.Name
			repeated = repeated || e.RepetitionType.V == format.Repeated
			if e.RepetitionType.V == format.Optional {
				c.optional++
			}
		}
		if depth > 1 {
			c.Name = parent.Name + "." + e.Name
		}
		if e.Type.Valid && e.NumChildren.V == 0 {
			leaves++
			if !repeated {
				f.Columns = append(f.Columns, c)
			}
		}
		for range e.NumChildren.V {
			if err := visit(c, repeated, depth+1); err != nil {
				return err
			}
		}
		return nil
	}
	err = visit(Column{}, false, 0)
	return leaves, err
}

func kindOf(e format.SchemaElement) Kind {
	switch {
	case e.Type.V == format.Int32 || e.Type.V == format.Int64:
		return Integer
	case e.Type.V != format.ByteArray:
		return Other
	case e.ConvertedType.Valid || e.LogicalType.Value != nil:
		return Text
	}
	return Binary
}

// Groups returns the number of row groups.
func (f *File) Groups() int { return len(f.footer.Groups) }

// Rows returns the number of rows in a row group.
func (f *File) Rows(group int) int { return int(f.footer.Groups[group].Rows) }

// Size returns the bytes that the footer says a column takes in a row group, once it is decompressed.
func (f *File) Size(group int, c Column) int64 { return f.chunk(group, c).UnpackedSize }

// IsFull reports whether the footer says that a column has no null in a row group.
func (f *File) IsFull(group int, c Column) bool {
	nulls := f.chunk(group, c).Statistics.Nulls
	return c.optional == 0 || nulls.Valid && nulls.V == 0
}

func (f *File) chunk(group int, c Column) chunk { return f.footer.Groups[group].Chunks[c.index].Chunk }

// Metadata returns the text that the file's writer stored under a key, or "".
func (f *File) Metadata(key string) string {
	for _, pair := range f.footer.Metadata {
		if pair.Key == key {
			return pair.Value
		}
	}
	return ""
}
