package featurecache

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
)

// A segment is a file of up to slots entries. It begins with a table of their keys, in which an unused slot is zero.
// Their records follow: each is a vector of little-endian float32s, and a CRC-32C.
//
// The checksum covers the backbone and the key too. So the table is only a hint, and nothing needs to be synced.
const (
	slots     = 1024
	keySize   = len(Key{})
	tableSize = slots * keySize
	crcSize   = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A layout reads and writes the segments of one backbone.
type layout struct {
	backbone Key
	width    int // the floats in a vector
}

func (l layout) recordSize() int { return 4*l.width + crcSize }

// offset returns where a slot's record begins, which is also the size of a segment with so many entries.
func (l layout) offset(slot int) int64 { return int64(tableSize) + int64(slot)*int64(l.recordSize()) }

func (l layout) checksum(key Key, vector []byte) uint32 {
	sum := crc32.Update(0, castagnoli, l.backbone[:])
	sum = crc32.Update(sum, castagnoli, key[:])
	return crc32.Update(sum, castagnoli, vector)
}

// readKeys calls found for each slot in use. A table that is cut short has fewer.
func readKeys(segment io.ReaderAt, found func(slot int, key Key)) {
	table := make([]byte, tableSize)
	n, _ := segment.ReadAt(table, 0)
	for slot := range n / keySize {
		if key := Key(table[slot*keySize:]); key != (Key{}) {
			found(slot, key)
		}
	}
}

// read fills vector from a slot, and reports whether that holds a whole entry for the key.
func (l layout) read(segment io.ReaderAt, slot int, key Key, vector []float32) bool {
	record := make([]byte, l.recordSize())
	if n, _ := segment.ReadAt(record, l.offset(slot)); n < len(record) {
		return false
	}
	body, sum := record[:4*l.width], record[4*l.width:]
	if binary.LittleEndian.Uint32(sum) != l.checksum(key, body) {
		return false
	}
	for i := range vector {
		vector[i] = math.Float32frombits(binary.LittleEndian.Uint32(body[4*i:]))
	}
	return true
}

// write fills a slot. The key goes last, so that neither a reader nor a kill finds it without its record.
func (l layout) write(segment io.WriterAt, slot int, key Key, vector []float32) error {
	record := make([]byte, 0, l.recordSize())
	for _, v := range vector {
		record = binary.LittleEndian.AppendUint32(record, math.Float32bits(v))
	}
	record = binary.LittleEndian.AppendUint32(record, l.checksum(key, record))
	if _, err := segment.WriteAt(record, l.offset(slot)); err != nil {
		return err
	}
	_, err := segment.WriteAt(key[:], int64(slot*keySize))
	return err
}
