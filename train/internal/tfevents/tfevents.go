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
	eventTime, eventStep, eventVersion, eventSummary, eventSession = 1, 2, 3, 5, 7
	summaryValue, valueTag, valueNumber                            = 1, 1, 2
	sessionStatus, statusStart                                     = 1, 1
)

// FileName returns a name for a new file. TensorBoard reads a folder's files in order of name.
func FileName(now time.Time) string {
	return fmt.Sprintf("events.out.tfevents.%d.%09d", now.Unix(), now.Nanosecond())
}

// Begin appends the records that open a file. They tell TensorBoard to forget what earlier files said from a step on.
func Begin(dst []byte, now time.Time, step int) []byte {
	dst = event(dst, now, 0, eventVersion, []byte("brain.Event:2"))
	return event(dst, now, step, eventSession, protowire.AppendVarint(protowire.AppendTag(nil, sessionStatus, protowire.VarintType), statusStart))
}

// Scalar appends a record of one number.
func Scalar(dst []byte, now time.Time, step int, tag string, x float64) []byte {
	value := protowire.AppendTag(field(nil, valueTag, []byte(tag)), valueNumber, protowire.Fixed32Type)
	value = protowire.AppendFixed32(value, math.Float32bits(float32(x)))
	return event(dst, now, step, eventSummary, field(nil, summaryValue, value))
}

func field(dst []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(dst, number, protowire.BytesType), content)
}

func event(dst []byte, now time.Time, step int, kind protowire.Number, content []byte) []byte {
	e := protowire.AppendFixed64(protowire.AppendTag(nil, eventTime, protowire.Fixed64Type), math.Float64bits(float64(now.UnixMicro())/1e6))
	e = field(protowire.AppendVarint(protowire.AppendTag(e, eventStep, protowire.VarintType), uint64(step)), kind, content)
	return checked(checked(dst, binary.LittleEndian.AppendUint64(nil, uint64(len(e)))), e)
}

// checked appends some bytes, and their CRC as TensorFlow masks it.
func checked(dst, b []byte) []byte {
	crc := crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli))
	return binary.LittleEndian.AppendUint32(append(dst, b...), bits.RotateLeft32(crc, -15)+0xa282ead8)
}
