package transport

import (
	"bytes"
	"context"
	"fmt"
)

// A collective is a series of steps. It queues the transfers of a step, at most one to and one from
// each rank, and then calls Wait, which drives all of them on the calling goroutine.
// Transfers of no bytes are skipped. One goroutine at a time may call the methods in this file.

// An action says which method of Mesh queued a transfer.
type action uint8

const (
	actSend action = iota
	actReply
	actRecv
	actRecvReply
	actCombine
	actBorrow
)

// A transfer is a movement of bytes to or from one peer, within a step.
type transfer struct {
	action  action
	peer    *peer
	left    int    // bytes still to move
	peeked  int    // how many of those have arrived, and wait in the link for the rest of their chunk
	data    []byte // what is still to move; for actBorrow, the expected prefix
	combine func(dst, a, b []byte)
}

// Begin opens the next collective, which ctx governs and call describes in errors.
// It returns the collective's number, counting from 1.
func (m *Mesh) Begin(ctx context.Context, call fmt.Stringer) uint64 {
	m.ctx, m.call = ctx, call
	return m.begun.Add(1)
}

// Send queues p for a rank.
func (m *Mesh) Send(to int, p []byte) { m.queue(actSend, to, p, len(p), nil) }

// Recv queues the filling of p from a rank.
func (m *Mesh) Recv(from int, p []byte) { m.queue(actRecv, from, p, len(p), nil) }

// Combine is like Recv, but calls f(chunk, arrived, chunk) for each chunk of p instead of filling it.
func (m *Mesh) Combine(from int, p []byte, f func(dst, a, b []byte)) {
	m.queue(actCombine, from, p, len(p), f)
}

// Borrow queues the arrival of the n bytes of one Send, without copying them out of the link. After Wait, read them
// with Borrowed, and then give them up with Release or Reply. n is at most MinChunk, or Chunk on one host.
//
// If the bytes do not start with prefix, the sender is in another call and may be sending another length.
// Wait then does not wait for all n, and Borrowed may return as few as len(prefix).
func (m *Mesh) Borrow(from, n int, prefix []byte) { m.queue(actBorrow, from, prefix, n, nil) }

// Borrowed returns the bytes that were borrowed from a rank.
func (m *Mesh) Borrowed(from int) []byte { return m.peers[from].borrowed }

// Release gives up the bytes borrowed from a rank. It acts at once, and needs no Wait.
func (m *Mesh) Release(from int) { m.peers[from].link.release() }

// Reply queues p as the answer to the bytes borrowed from a rank, and gives those up. p is as long as they are.
func (m *Mesh) Reply(to int, p []byte) { m.queue(actReply, to, p, len(p), nil) }

// RecvReply queues the filling of p with a rank's Reply to the last Send.
func (m *Mesh) RecvReply(from int, p []byte) { m.queue(actRecvReply, from, p, len(p), nil) }

func (m *Mesh) queue(a action, rank int, data []byte, n int, f func(dst, a, b []byte)) {
	if n > 0 {
		m.step = append(m.step, transfer{action: a, peer: m.peers[rank], left: n, data: data, combine: f})
	}
}

// Wait completes the queued transfers. After an error the mesh is broken, and no longer uses their memory.
func (m *Mesh) Wait() error {
	err := m.drive()
	clear(m.step)
	m.step = m.step[:0]
	return err
}

// advance makes one pass over the step, without blocking. It reports whether any bytes moved, and whether all have.
func (m *Mesh) advance() (moved, done bool, err error) {
	done = true
	for i := range m.step {
		t := &m.step[i]
		if t.left == 0 {
			continue
		}
		before := t.left - t.peeked
		if err := t.advance(); err != nil {
			return false, false, m.linkFailed(t.peer, err)
		}
		moved = moved || t.left-t.peeked != before
		done = done && t.left == 0
	}
	return moved, done, nil
}

// advance moves what the link can move at once.
func (t *transfer) advance() (err error) {
	var n int
	l := t.peer.link
	switch t.action {
	case actSend:
		n, err = l.send(t.data)
	case actReply:
		n, err = l.reply(t.data)
	case actRecv:
		n, err = l.recv(t.data)
	case actRecvReply:
		n, err = l.recvReply(t.data)
	case actCombine:
		n, err = t.combineChunk(l)
	case actBorrow:
		return t.borrow(l)
	}
	if n > 0 {
		t.data = t.data[n:]
		t.left -= n
	}
	return err
}

// combineChunk combines the next chunk and returns its length, or 0 if it has not arrived in full.
func (t *transfer) combineChunk(l link) (int, error) {
	n := min(t.left, l.chunk())
	arrived, err := l.peek(n)
	t.peeked = len(arrived)
	if t.peeked < n {
		return 0, err
	}

	t.combine(t.data[:n], arrived[:n], t.data[:n])
	l.release()
	t.peeked = 0
	return n, nil
}

// borrow completes the transfer once all of its bytes have arrived, or enough to show that the prefix is wrong.
func (t *transfer) borrow(l link) error {
	prefix := t.data
	arrived, err := l.peek(t.left)
	t.peeked = len(arrived)
	if t.peeked == t.left || (t.peeked >= len(prefix) && !bytes.HasPrefix(arrived, prefix)) {
		t.peer.borrowed = arrived
		t.left, t.peeked = 0, 0
	}
	return err
}
