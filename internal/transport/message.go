package transport

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/tensor"
)

// AnyRank receives from whichever rank sends first.
const AnyRank = -1

// A Message is one end of a point-to-point message: a send, or a receive.
//
// The sender offers the message, with its tag, type and length. The receiver accepts once it has posted a receive
// that matches, and only then do the bytes move, from the one's slice to the other's. So nothing is buffered,
// and both ends learn of a mismatch.
type Message struct {
	mesh  *Mesh
	done  chan struct{} // gets one value once all bytes have moved; never closed, so that it can be reused
	timer *time.Timer

	// Guarded by Mesh.mu.
	sending bool
	peer    int // the other rank; for a receive, it may be AnyRank until it is matched
	tag     int
	dtype   tensor.DType
	number  uint64 // names a send in its frameOffer and frameAccept
	data    []byte
	moved   int // bytes of data so far
}

// describe returns the call that posted msg, for an error. Mesh.mu must be held.
func (msg *Message) describe() string {
	args := fmt.Sprintf("%v[%d], tag %d", msg.dtype, len(msg.data)/msg.dtype.Size(), msg.tag)
	switch {
	case msg.sending:
		return fmt.Sprintf("Send(%s, to %d)", args, msg.peer)
	case msg.peer == AnyRank:
		return fmt.Sprintf("Recv(%s, from any)", args)
	}
	return fmt.Sprintf("Recv(%s, from %d)", args, msg.peer)
}

// Post starts to send data to a rank, or to receive it. Messages with the same ranks and tag match
// in the order of posting, and move whether or not anyone waits. Any goroutine may post.
func (m *Mesh) Post(sending bool, rank, tag int, dtype tensor.DType, data []byte) *Message {
	m.mu.Lock()
	defer m.mu.Unlock()

	msg := m.newMessage()
	msg.sending = sending
	msg.peer = rank
	msg.tag = tag
	msg.dtype = dtype
	msg.data = data
	if m.failure.Load() != nil {
		return msg // its Wait reports the failure
	}

	if sending {
		m.postSend(msg)
	} else {
		m.postRecv(msg)
	}
	if rank == AnyRank || m.peers[rank].exitReason != "" {
		m.checkDeliverable()
	}
	return msg
}

// newMessage returns a message with the next number. It reuses a finished one if it can. m.mu must be held.
func (m *Mesh) newMessage() *Message {
	msg, ok := removeFirst(&m.mailbox.free, func(*Message) bool { return true })
	if !ok {
		msg = &Message{mesh: m, done: make(chan struct{}, 1), timer: time.NewTimer(m.timeout)}
	}
	m.mailbox.posted++
	msg.number = m.mailbox.posted
	msg.moved = 0
	return msg
}

// Wait returns the other rank once the message has moved. Even after an error, its data is then no longer in use.
// Wait must be called once, and msg must not be used afterwards.
func (msg *Message) Wait(ctx context.Context) (rank int, err error) {
	m := msg.mesh
	err = msg.await(ctx)

	m.mu.Lock() // even after an error: a rank's message to itself is copied under the lock, and that must have ended
	defer m.mu.Unlock()
	if err != nil {
		return AnyRank, err
	}
	msg.data = nil
	m.mailbox.free = append(m.mailbox.free, msg)
	return msg.peer, nil
}

// await returns once msg is done or the mesh has stopped. It breaks the mesh if ctx ends or msg stalls.
func (msg *Message) await(ctx context.Context) error {
	m := msg.mesh
	msg.timer.Reset(m.timeout)
	defer msg.timer.Stop()
	for {
		expired := false
		select {
		case <-msg.done:
			return nil
		case <-m.stopped:
		case <-ctx.Done():
		case <-msg.timer.C:
			expired = true
		}

		m.mu.Lock()
		done := len(msg.done) > 0
		call := msg.describe()
		peer := msg.peer
		idle, matched := msg.progress()
		m.mu.Unlock()

		switch {
		case done:
			<-msg.done // success wins over whatever else has happened
			return nil
		case !expired:
			if err := m.Err(); err != nil {
				return err
			}
			return m.Cancel(ctx, call)
		case idle >= m.timeout:
			return m.messageStalled(call, peer, matched)
		}
		msg.timer.Reset(m.timeout - idle)
	}
}

// progress returns for how long no message has moved to or from msg's peer, and whether msg is matched.
// Other messages count, since msg may be waiting behind one. Mesh.mu must be held.
func (msg *Message) progress() (idle time.Duration, matched bool) {
	var last time.Duration
	for _, p := range msg.mesh.peers {
		if msg.peer == p.rank || msg.peer == AnyRank {
			last = max(last, p.movedAt)
			matched = matched || slices.Contains(p.sending, msg) || slices.Contains(p.receiving, msg)
		}
	}
	return clock() - last, matched
}

// recordMoved notes that n more bytes of msg, the first of queue, have moved. After the last, it completes msg.
func (m *Mesh) recordMoved(msg *Message, queue *[]*Message, n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peers[msg.peer].movedAt = clock()
	msg.moved += n
	if msg.moved == len(msg.data) {
		*queue = slices.Delete(*queue, 0, 1)
		msg.done <- struct{}{}
	}
}
