package transport

import (
	"bytes"
	"context"
	"fmt"
)

// A collective is a series of steps. It queues the transfers of a step, at most one to and one from
// each rank, and then calls Wait, which drives all of them on the calling goroutine.
// Transfers of no bytes are skipped. One goroutine at a time may call the methods in this file.

type action uint8

const (
	actSend action = iota
	actReply
	actRecv
	actReclaim
	actCombine
	actBorrow
)

type transfer struct {
	action  action
	peer    *peer
	left    int    // bytes still to move
	seen    int    // bytes of the next chunk that have arrived
	data    []byte // what is still to move; of a loan, the prefix that it should have
	combine func(dst, a, b []byte)
}

// Begin opens the next collective, which ctx governs and what describes in errors.
// It returns the collective's number, counting from 1.
func (m *Mesh) Begin(ctx context.Context, what fmt.Stringer) uint64 {
	m.ctx, m.what = ctx, what
	return m.begun.Add(1)
}

// Send queues p for a rank.
func (m *Mesh) Send(to int, p []byte) { m.queue(actSend, to, p, len(p), nil) }

// Recv queues the filling of p from a rank.
func (m *Mesh) Recv(from int, p []byte) { m.queue(actRecv, from, p, len(p), nil) }

// Combine is like Recv, but calls f(part, arrived, part) for each part of p instead of filling it.
func (m *Mesh) Combine(from int, p []byte, f func(dst, a, b []byte)) {
	m.queue(actCombine, from, p, len(p), f)
}

// Borrow queues the arrival of n bytes from one Send, to be read in place with Borrowed and given up
// with Release or Reply. n is at most MinChunk, or Chunk on one host. If the bytes do not start with
// prefix, the sender may have another length in mind, so as few as len(prefix) are borrowed.
func (m *Mesh) Borrow(from, n int, prefix []byte) { m.queue(actBorrow, from, prefix, n, nil) }

// Borrowed returns the bytes on loan from a rank.
func (m *Mesh) Borrowed(from int) []byte { return m.peers[from].loan }

// Release ends a loan at once.
func (m *Mesh) Release(from int) { m.peers[from].link.release() }

// Reply queues p, of the same length as a loan, as the answer that ends it.
func (m *Mesh) Reply(to int, p []byte) { m.queue(actReply, to, p, len(p), nil) }

// Reclaim queues the filling of p with a rank's Reply to the last Send.
func (m *Mesh) Reclaim(from int, p []byte) { m.queue(actReclaim, from, p, len(p), nil) }

func (m *Mesh) queue(a action, rank int, data []byte, n int, f func(dst, a, b []byte)) {
	if n > 0 {
		m.step = append(m.step, transfer{action: a, peer: m.peers[rank], left: n, data: data, combine: f})
	}
}

// Wait completes the queued transfers. After an error the mesh is broken, and their memory is free.
func (m *Mesh) Wait() error {
	err := m.drive()
	clear(m.step)
	m.step = m.step[:0]
	return err
}

// advance gives each transfer one turn.
func (m *Mesh) advance() (moved, done bool, err error) {
	done = true
	for i := range m.step {
		t := &m.step[i]
		if t.left == 0 {
			continue
		}
		before := t.left - t.seen
		if err := t.advance(); err != nil {
			return false, false, m.linkFailed(t.peer, err)
		}
		moved = moved || t.left-t.seen != before
		done = done && t.left == 0
	}
	return moved, done, nil
}

func (t *transfer) advance() (err error) {
	var n int
	switch l := t.peer.link; t.action {
	case actSend:
		n, err = l.send(t.data)
	case actReply:
		n, err = l.reply(t.data)
	case actRecv:
		n, err = l.recv(t.data)
	case actReclaim:
		n, err = l.reclaim(t.data)
	case actCombine:
		n, err = t.combineChunk(l)
	case actBorrow:
		return t.borrow(l)
	}
	if n > 0 {
		t.data, t.left = t.data[n:], t.left-n
	}
	return err
}

func (t *transfer) combineChunk(l link) (int, error) {
	n := min(t.left, l.chunk())
	arrived, err := l.peek(n)
	if t.seen = len(arrived); t.seen < n {
		return 0, err
	}
	t.combine(t.data[:n], arrived[:n], t.data[:n])
	l.release()
	t.seen = 0
	return n, nil
}

func (t *transfer) borrow(l link) error {
	arrived, err := l.peek(t.left)
	t.seen = len(arrived)
	if t.seen == t.left || t.seen >= len(t.data) && !bytes.HasPrefix(arrived, t.data) {
		t.peer.loan, t.left, t.seen = arrived, 0, 0
	}
	return err
}
