// Package tfevents encodes the event files that TensorBoard reads: protocol buffers in checksummed records.
package tfevents

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"math/bits"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers of fields in TensorFlow's event.proto and summary.proto.
const (
	eventTime     = 1
	eventStep     = 2
	eventVersion  = 3
	eventSummary  = 5
	eventSession  = 7
	summaryValue  = 1
	valueTag      = 1
	valueNumber   = 2
	sessionStatus = 1
)

// statusStart is the value of SessionLog.START.
const statusStart = 1

// FileName returns a name for a new file. TensorBoard reads a folder's files in order of name.
func FileName(now time.Time) string {
	return fmt.Sprintf("events.out.tfevents.%d.%09d", now.Unix(), now.Nanosecond())
}

// Begin appends the records that open a file. They tell TensorBoard to forget what earlier files said from a step on.
func Begin(dst []byte, now time.Time, step int) []byte {
	dst = appendEvent(dst, now, 0, eventVersion, []byte("brain.Event:2"))
	session := appendVarint(nil, sessionStatus, statusStart)
	return appendEvent(dst, now, step, eventSession, session)
}

// Scalar appends a record of one number.
func Scalar(dst []byte, now time.Time, step int, tag string, x float64) []byte {
	value := appendBytes(nil, valueTag, []byte(tag))
	value = protowire.AppendTag(value, valueNumber, protowire.Fixed32Type)
	value = protowire.AppendFixed32(value, math.Float32bits(float32(x)))
	summary := appendBytes(nil, summaryValue, value)
	return appendEvent(dst, now, step, eventSummary, summary)
}

// appendEvent appends a record: the length of an Event, and then that Event, each with its checksum.
func appendEvent(dst []byte, now time.Time, step int, kind protowire.Number, content []byte) []byte {
	seconds := float64(now.UnixMicro()) / 1e6
	event := protowire.AppendTag(nil, eventTime, protowire.Fixed64Type)
	event = protowire.AppendFixed64(event, math.Float64bits(seconds))
	event = appendVarint(event, eventStep, uint64(step))
	event = appendBytes(event, kind, content)

	length := binary.LittleEndian.AppendUint64(nil, uint64(len(event)))
	dst = appendWithCRC(dst, length)
	return appendWithCRC(dst, event)
}

func appendBytes(dst []byte, field protowire.Number, content []byte) []byte {
	dst = protowire.AppendTag(dst, field, protowire.BytesType)
	return protowire.AppendBytes(dst, content)
}

func appendVarint(dst []byte, field protowire.Number, x uint64) []byte {
	dst = protowire.AppendTag(dst, field, protowire.VarintType)
	return protowire.AppendVarint(dst, x)
}

// appendWithCRC appends some bytes, and their CRC as TensorFlow masks it.
func appendWithCRC(dst, b []byte) []byte {
	crc := crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli))
	dst = append(dst, b...)
	return binary.LittleEndian.AppendUint32(dst, bits.RotateLeft32(crc, -15)+0xa282ead8)
}
