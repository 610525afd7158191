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

// A table is a server's contents. Values and queues have separate keys. It is not safe for concurrent use.
type table struct {
	values map[string][]byte
	queues map[string][][]byte // a queue that empties is deleted
	held   int                 // the cost of all entries, which is at most maxHeld
}

func newTable() *table {
	return &table{values: map[string][]byte{}, queues: map[string][][]byte{}}
}

// cost returns the bytes that an entry counts for.
func cost(key string, value []byte) int { return entryCost + len(key) + len(value) }

// has reports whether each of the keys has a value or a queue.
func (t *table) has(keys []string) bool {
	for _, key := range keys {
		if _, ok := t.values[key]; !ok && t.queues[key] == nil {
			return false
		}
	}
	return true
}

// ends reports whether the wait that q began is over: its keys exist, or its barrier has counted enough arrivals.
func (t *table) ends(q request) bool {
	if q.op != opBarrier {
		return t.has(q.keys)
	}
	arrived, err := strconv.ParseInt(string(t.values[q.keys[0]]), 10, 64)
	return err == nil && arrived >= q.number
}

// charge counts a new entry, or refuses it if there is no room.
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

// remove deletes a key's value, and returns 1, or 0 if it had none.
func (t *table) remove(key string) (removed int64) {
	old, ok := t.values[key]
	if !ok {
		return 0
	}
	t.held -= cost(key, old)
	delete(t.values, key)
	return 1
}

// apply carries out all of a request but its waiting, and returns its reply, which for some is empty.
// The protocol has no reply for an error, so one ends the connection.
func (t *table) apply(q request) (reply []byte, err error) {
	var key string
	if len(q.keys) > 0 {
		key = q.keys[0]
	}
	switch q.op {
	case opPing:
		return binary.LittleEndian.AppendUint32(nil, uint32(q.number)), nil
	case opCancelWait:
		return []byte{replyCanceled}, nil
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
	case opBarrier:
		_, err := t.add(key, 1)
		return nil, err
	case opGet, opMultiGet:
		return t.get(q.keys)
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
		return t.listKeys(), nil
	case opQueuePush:
		return nil, t.push(key, q.values[0])
	case opQueuePop:
		return t.pop(key), nil
	case opQueueLen:
		return appendInt(nil, int64(len(t.queues[key]))), nil
	}
	return nil, nil
}

// get replies with the value of each key, which is empty if it has none.
func (t *table) get(keys []string) ([]byte, error) {
	var reply []byte
	for _, key := range keys {
		reply = appendBlob(reply, t.values[key])
		if len(reply) > maxHeld {
			return nil, errTooLarge
		}
	}
	return reply, nil
}

// listKeys replies with the number of keys that have a value, and then those keys in order.
func (t *table) listKeys() []byte {
	reply := appendInt(nil, int64(len(t.values)))
	for _, key := range slices.Sorted(maps.Keys(t.values)) {
		reply = appendBlob(reply, key)
	}
	return reply
}

// compareSet sets a key if it has the expected value, where a missing key counts as empty. It replies with the value
// that the key then has. For one that is still missing it replies with expected, as PyTorch does.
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

// add adds n to a counter, which is stored in decimal and starts at 0, and replies with the sum.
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

// push adds a value to the end of a queue.
func (t *table) push(key string, value []byte) error {
	if err := t.charge(key, value); err != nil {
		return err
	}
	t.queues[key] = append(t.queues[key], value)
	return nil
}

// pop replies with the length that a queue had, and unless that is 0, with its first value, which it removes.
func (t *table) pop(key string) []byte {
	queue := t.queues[key]
	reply := appendInt(nil, int64(len(queue)))
	if len(queue) == 0 {
		return reply
	}
	reply = appendBlob(reply, queue[0])
	t.held -= cost(key, queue[0])
	queue[0] = nil // so that it can be collected
	if len(queue) == 1 {
		delete(t.queues, key)
	} else {
		t.queues[key] = queue[1:]
	}
	return reply
}
