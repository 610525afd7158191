package transport

import (
	"encoding/binary"
	"errors"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A frameKind says what a frame means, and which of its fields count. The values cross the wire.
type frameKind uint8

const (
	frameOffer   frameKind = iota + 1 // message number, of size bytes of dtype, waits to be sent under tag
	frameAccept                       // message number is matched: send its bytes
	frameData                         // size bytes follow, of the oldest accepted message
	frameStaged                       // as frameData, but the bytes are in staging buffer number
	frameDrained                      // the oldest staging buffer has been read, and may be filled again
	frameQuery                        // asks for a frameReport
	frameReport                       // the sender has begun number collectives, idle for size milliseconds
	frameAbort                        // size bytes of text follow, which say what broke the group
	frameGoodbye                      // the sender has closed the group
)

const (
	// frameSize is the length of an encoded frame: four little-endian 64-bit words.
	frameSize = 32
	// maxData bounds the bytes after a frameData, so that a long message does not delay news of a failure.
	maxData = 256 << 10
	// maxReason bounds the text after a frameAbort.
	maxReason = 4 << 10
)

var errProtocol = errors.New("broke the protocol")

// A frame is the unit of a control connection.
type frame struct {
	kind   frameKind
	dtype  tensor.DType
	number uint64
	tag    int
	size   int
}

// append appends f's encoding to b.
func (f frame) append(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(b, uint64(f.kind)|uint64(f.dtype)<<8)
	b = binary.LittleEndian.AppendUint64(b, f.number)
	b = binary.LittleEndian.AppendUint64(b, uint64(f.tag))
	return binary.LittleEndian.AppendUint64(b, uint64(f.size))
}

func parseFrame(b *[frameSize]byte) (frame, error) {
	f := frame{
		kind:   frameKind(b[0]),
		dtype:  tensor.DType(b[1]),
		number: binary.LittleEndian.Uint64(b[8:]),
		tag:    int(binary.LittleEndian.Uint64(b[16:])),
		size:   int(binary.LittleEndian.Uint64(b[24:])),
	}
	known := frameOffer <= f.kind && f.kind <= frameGoodbye
	tooLong := (f.kind == frameData && f.size > maxData) || (f.kind == frameAbort && f.size > maxReason)
	if !known || f.size < 0 || tooLong {
		return frame{}, errProtocol
	}
	return f, nil
}

// lastFrame encodes what a rank whose mesh has failed says last: a goodbye if it left, and else the failure.
func lastFrame(failure error) []byte {
	if failure == ErrClosed {
		return frame{kind: frameGoodbye}.append(nil)
	}
	reason := failure.Error()
	reason = reason[:min(len(reason), maxReason)]
	b := frame{kind: frameAbort, size: len(reason)}.append(nil)
	return append(b, reason...)
}
