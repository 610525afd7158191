// Package parquetkit writes plain Parquet files of images and classes, for tests.
package parquetkit

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/gaggle-ml/gaggle/internal/testkit"
)

// A Row is an image file and its class.
type Row struct {
	Image []byte
	Label int
}

// File returns a file that has one page for each column of each row group. If edit is set, it may change the footer.
func File(groups [][]Row, edit func(*format.FileMetaData)) []byte {
	footer := format.FileMetaData{Schema: []format.SchemaElement{
		{Name: "schema", NumChildren: thrift.New[int32](2)},
		{Name: "image", Type: thrift.New(format.ByteArray)},
		{Name: "label", Type: thrift.New(format.Int32)},
	}}
	file := []byte("PAR1")
	appendChunk := func(values []byte, rows int) format.ColumnChunk {
		start, size := len(file), int32(len(values))
		header := format.PageHeader{UncompressedPageSize: size, CompressedPageSize: size}
		header.DataPageHeader.Set(format.DataPageHeader{NumValues: int32(rows)})
		file = append(file, testkit.Must(thrift.Marshal(new(thrift.CompactProtocol), &header))...)
		file = append(file, values...)
		total := int64(len(file) - start)
		return format.ColumnChunk{MetaData: format.ColumnMetaData{
			DataPageOffset: int64(start), TotalCompressedSize: total, TotalUncompressedSize: total,
		}}
	}
	for _, rows := range groups {
		var images, labels []byte
		for _, row := range rows {
			images = append(binary.LittleEndian.AppendUint32(images, uint32(len(row.Image))), row.Image...)
			labels = binary.LittleEndian.AppendUint32(labels, uint32(row.Label))
		}
		chunks := []format.ColumnChunk{appendChunk(images, len(rows)), appendChunk(labels, len(rows))}
		footer.RowGroups = append(footer.RowGroups, format.RowGroup{Columns: chunks, NumRows: int64(len(rows))})
	}
	if edit != nil {
		edit(&footer)
	}
	return AppendFooter(file, testkit.Must(thrift.Marshal(new(thrift.CompactProtocol), &footer)))
}

// AppendFooter ends a file with an encoded footer.
func AppendFooter(file, footer []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(append(file, footer...), uint32(len(footer))), "PAR1"...)
}
