package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
)

// The requests of PyTorch's TCPStore. Each is this byte and its arguments, with no frame around them.
const (
	opValidate byte = iota
	opSet
	opCompareSet
	opGet
	opAdd
	opCheck
	opWait
	opNumKeys
	opDelete
	opAppend
	opMultiGet
	opMultiSet
	opCancelWait
	opPing
	opQueuePush
	opQueuePop
	opQueueLen
	opListKeys
)

const (
	magic = 0x3C85F7CE

	replyReady    = 0
	replyNotReady = 1
	replyCanceled = 1

	maxKey   = 8 << 10
	maxValue = 8 << 20
	maxKeys  = 128 << 10
	// maxHeld bounds a request, a reply and the whole store, so that no client can exhaust memory.
	maxHeld = 256 << 20
)

func appendInt(b []byte, n int64) []byte { return binary.LittleEndian.AppendUint64(b, uint64(n)) }

func appendBlob[T string | []byte](b []byte, blob T) []byte {
	return append(appendInt(b, int64(len(blob))), blob...)
}

// A decoder reads the fields of one message. After an error it yields only zeros.
type decoder struct {
	r    io.Reader
	size int64
	err  error
}

func (d *decoder) fixed(n int) uint64 {
	var b [8]byte
	if d.err == nil {
		_, d.err = io.ReadFull(d.r, b[:n])
	}
	if d.err != nil {
		return 0
	}
	return binary.LittleEndian.Uint64(b[:])
}

func (d *decoder) count(limit int64) int64 {
	n := d.fixed(8)
	if n > uint64(limit) {
		d.err = fmt.Errorf("expected a length of at most %d, found %d", limit, n)
		return 0
	}
	return int64(n)
}

// blob takes memory as bytes arrive, not as they are promised.
func (d *decoder) blob(limit int64) []byte {
	n := d.count(min(limit, maxHeld-d.size))
	if d.err != nil {
		return nil
	}
	d.size += n
	var b bytes.Buffer
	_, d.err = io.CopyN(&b, d.r, n)
	return bytes.Clone(b.Bytes())
}

type request struct {
	op     byte
	number int64
	keys   []string
	values [][]byte
}

func readRequest(r io.Reader) (request, error) {
	d := decoder{r: r}
	q := request{op: byte(d.fixed(1))}
	entries := func(n int64, valuesEach int) {
		for ; n > 0 && d.err == nil; n-- {
			q.keys = append(q.keys, string(d.blob(maxKey)))
			for range valuesEach {
				q.values = append(q.values, d.blob(maxValue))
			}
		}
	}
	switch q.op {
	case opNumKeys, opCancelWait, opListKeys:
	case opValidate, opPing:
		q.number = int64(d.fixed(4))
	case opGet, opDelete, opQueuePop, opQueueLen:
		entries(1, 0)
	case opSet, opAppend, opQueuePush:
		entries(1, 1)
	case opCompareSet:
		entries(1, 2)
	case opAdd:
		entries(1, 0)
		q.number = int64(d.fixed(8))
	case opCheck, opWait, opMultiGet:
		entries(d.count(maxKeys), 0)
	case opMultiSet:
		entries(d.count(maxKeys), 1)
	default:
		return q, fmt.Errorf("unknown request %d", q.op)
	}
	return q, d.err
}
