package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
)

// The requests of PyTorch's TCPStore. Each is this byte and its arguments, with no frame around them.
// Numbers are little-endian. A key or a value is a blob: a length of 8 bytes, and then so many bytes.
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
	opBarrier
)

const (
	// magic is the argument of opValidate, with which a connection must begin.
	magic = 0x3C85F7CE

	// The replies of one byte.
	replyReady    = 0 // to opCheck, opWait or opBarrier
	replyNotReady = 1 // to opCheck
	replyCanceled = 1 // to opCancelWait

	maxKey   = 8 << 10   // bytes
	maxValue = 8 << 20   // bytes
	maxKeys  = 128 << 10 // in one request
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
	size int64 // of the blobs so far
	err  error
}

// fixed reads a number of n bytes, which is at most 8.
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

// count reads a length, and fails if that is over the limit.
func (d *decoder) count(limit int64) int64 {
	n := d.fixed(8)
	if n > uint64(limit) {
		d.err = fmt.Errorf("expected a length of at most %d, found %d", limit, n)
		return 0
	}
	return int64(n)
}

// blob reads a blob of up to limit bytes. It allocates as they arrive, so that a false length costs nothing.
func (d *decoder) blob(limit int64) []byte {
	n := d.count(min(limit, maxHeld-d.size))
	if d.err != nil {
		return nil
	}
	d.size += n
	var b bytes.Buffer
	_, d.err = io.CopyN(&b, d.r, n)
	return bytes.Clone(b.Bytes()) // without the buffer's spare capacity
}

// A request is a message from a client.
type request struct {
	op     byte
	number int64 // the argument of opValidate, opPing, opAdd or opBarrier
	keys   []string
	values [][]byte // one for each key, if op takes any; for opCompareSet, the expected and the desired
}

// waits reports whether the reply to q may have to wait for other clients.
func (q request) waits() bool { return q.op == opWait || q.op == opBarrier }

// readRequest reads one request. After an error, r cannot be read on, since messages have no frames.
func readRequest(r io.Reader) (request, error) {
	d := decoder{r: r}
	q := request{op: byte(d.fixed(1))}
	// readKeys reads n keys, each followed by so many values.
	readKeys := func(n int64, valuesEach int) {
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
		readKeys(1, 0)
	case opSet, opAppend, opQueuePush:
		readKeys(1, 1)
	case opCompareSet:
		readKeys(1, 2)
	case opAdd, opBarrier:
		readKeys(1, 0)
		q.number = int64(d.fixed(8))
	case opCheck, opWait, opMultiGet:
		readKeys(d.count(maxKeys), 0)
	case opMultiSet:
		readKeys(d.count(maxKeys), 1)
	default:
		return q, fmt.Errorf("unknown request %d", q.op)
	}
	return q, d.err
}
