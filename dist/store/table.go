package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strconv"
)

var errTooLarge = errors.New("too large for the store")

// entryCost is charged for each entry beside its bytes, so that empty ones count too.
const entryCost = 64

// A table is a server's contents.
type table struct {
	values map[string][]byte
	queues map[string][][]byte // never empty
	held   int
}

func newTable() *table {
	return &table{values: map[string][]byte{}, queues: map[string][][]byte{}}
}

func cost(key string, value []byte) int { return entryCost + len(key) + len(value) }

func (t *table) has(keys []string) bool {
	for _, key := range keys {
		if _, ok := t.values[key]; !ok && t.queues[key] == nil {
			return false
		}
	}
	return true
}

func (t *table) charge(key string, value []byte) error {
	if len(value) > maxValue || t.held+cost(key, value) > maxHeld {
		return errTooLarge
	}
	t.held += cost(key, value)
	return nil
}

func (t *table) set(key string, value []byte) error {
	if err := t.charge(key, value); err != nil {
		return err
	}
	t.remove(key)
	t.values[key] = value
	return nil
}

func (t *table) remove(key string) (removed int64) {
	old, ok := t.values[key]
	if !ok {
		return 0
	}
	t.held -= cost(key, old)
	delete(t.values, key)
	return 1
}

// apply carries out any request that does not wait. The protocol has no reply for an error,
// so one ends the connection.
func (t *table) apply(q request) (reply []byte, err error) {
	var key string
	if len(q.keys) > 0 {
		key = q.keys[0]
	}
	switch q.op {
	case opPing:
		return binary.LittleEndian.AppendUint32(nil, uint32(q.number)), nil
	case opSet, opMultiSet:
		for i, key := range q.keys {
			if err := t.set(key, q.values[i]); err != nil {
				return nil, err
			}
		}
	case opAppend:
		return nil, t.set(key, append(t.values[key], q.values[0]...))
	case opCompareSet:
		return t.compareSet(key, q.values[0], q.values[1])
	case opAdd:
		return t.add(key, q.number)
	case opGet, opMultiGet:
		for _, key := range q.keys {
			if reply = appendBlob(reply, t.values[key]); len(reply) > maxHeld {
				return nil, errTooLarge
			}
		}
	case opCheck:
		if t.has(q.keys) {
			return []byte{replyReady}, nil
		}
		return []byte{replyNotReady}, nil
	case opDelete:
		return appendInt(nil, t.remove(key)), nil
	case opNumKeys:
		return appendInt(nil, int64(len(t.values))), nil
	case opListKeys:
		reply = appendInt(nil, int64(len(t.values)))
		for _, key := range slices.Sorted(maps.Keys(t.values)) {
			reply = appendBlob(reply, key)
		}
	case opQueuePush:
		if err = t.charge(key, q.values[0]); err == nil {
			t.queues[key] = append(t.queues[key], q.values[0])
		}
	case opQueuePop:
		return t.pop(key), nil
	case opQueueLen:
		return appendInt(nil, int64(len(t.queues[key]))), nil
	}
	return reply, err
}

func (t *table) compareSet(key string, expected, desired []byte) ([]byte, error) {
	current, ok := t.values[key]
	switch {
	case bytes.Equal(current, expected):
		return appendBlob(nil, desired), t.set(key, desired)
	case ok:
		return appendBlob(nil, current), nil
	}
	return appendBlob(nil, expected), nil
}

func (t *table) add(key string, n int64) ([]byte, error) {
	if text, ok := t.values[key]; ok {
		old, err := strconv.ParseInt(string(text), 10, 64)
		if err != nil {
			return nil, err
		}
		n += old
	}
	return appendInt(nil, n), t.set(key, strconv.AppendInt(nil, n, 10))
}

func (t *table) pop(key string) []byte {
	queue := t.queues[key]
	reply := appendInt(nil, int64(len(queue)))
	if len(queue) == 0 {
		return reply
	}
	reply = appendBlob(reply, queue[0])
	t.held -= cost(key, queue[0])
	queue[0] = nil
	if t.queues[key] = queue[1:]; len(queue) == 1 {
		delete(t.queues, key)
	}
	return reply
}
