package transport

import (
	"fmt"
	"slices"
)

// A mailbox holds what has not been matched, oldest first. Once matched, a message moves to its peer's queue,
// sending or receiving. Mesh.mu guards the mailbox.
type mailbox struct {
	offers []offer    // that no receive has matched
	sends  []*Message // that were offered, and not yet accepted
	recvs  []*Message // that no offer has matched

	posted uint64     // how many messages this rank has posted
	free   []*Message // finished, and kept so that Post need not allocate
}

// An offer is a message that some rank wants to send to this one.
type offer struct {
	from  int
	frame // a frameOffer
}

func (b *mailbox) dropOffersFrom(rank int) {
	b.offers = slices.DeleteFunc(b.offers, func(o offer) bool { return o.from == rank })
}

// removeFirst removes and returns the first element of *s that matches.
func removeFirst[T any](s *[]T, match func(T) bool) (v T, ok bool) {
	i := slices.IndexFunc(*s, match)
	if i < 0 {
		return v, false
	}
	v = (*s)[i]
	*s = slices.Delete(*s, i, i+1)
	return v, true
}

// matches reports whether msg, a receive, has o's tag and sender.
func (msg *Message) matches(o offer) bool {
	return msg.tag == o.tag && (msg.peer == o.from || msg.peer == AnyRank)
}

// postSend offers send to its receiver, which may be this rank. m.mu must be held.
func (m *Mesh) postSend(send *Message) {
	m.mailbox.sends = append(m.mailbox.sends, send)
	f := frame{kind: frameOffer, dtype: send.dtype, number: send.number, tag: send.tag, size: len(send.data)}
	if send.peer == m.rank {
		m.handleOffer(offer{from: m.rank, frame: f})
	} else {
		m.peers[send.peer].queueFrame(f)
	}
}

// postRecv gives recv the oldest offer that matches it, or keeps it for a later one. m.mu must be held.
func (m *Mesh) postRecv(recv *Message) {
	o, ok := removeFirst(&m.mailbox.offers, recv.matches)
	if !ok {
		m.mailbox.recvs = append(m.mailbox.recvs, recv)
		return
	}
	m.acceptOffer(recv, o)
}

// handleOffer gives o to the oldest receive that matches it, or keeps it for a later one. m.mu must be held.
func (m *Mesh) handleOffer(o offer) {
	if m.failure.Load() != nil {
		return // the callers of the receives may have taken back their memory
	}
	recv, ok := removeFirst(&m.mailbox.recvs, func(recv *Message) bool { return recv.matches(o) })
	if !ok {
		m.mailbox.offers = append(m.mailbox.offers, o)
		return
	}
	m.acceptOffer(recv, o)
}

// acceptOffer starts to move o into recv, or breaks the mesh if they differ in type or length. m.mu must be held.
func (m *Mesh) acceptOffer(recv *Message, o offer) {
	recv.peer = o.from
	switch {
	case o.dtype != recv.dtype || o.size != len(recv.data):
		sent := o.size / max(o.dtype.Size(), 1) // a peer may name an unknown type, whose size is 0
		expected := len(recv.data) / recv.dtype.Size()
		m.abortf("ranks disagree on the message with tag %d: %s sent %v[%d], but %s expected %v[%d]",
			recv.tag, m.Name(o.from), o.dtype, sent, m.Name(m.rank), recv.dtype, expected)

	case o.from == m.rank:
		send, _ := removeFirst(&m.mailbox.sends, func(send *Message) bool { return send.number == o.number })
		copy(recv.data, send.data)
		send.done <- struct{}{}
		recv.done <- struct{}{}

	default:
		p := m.peers[o.from]
		p.receiving = append(p.receiving, recv)
		p.queueFrame(frame{kind: frameAccept, number: o.number})
	}
}

// handleAccept gives p's writer the send with that number, which p has accepted.
func (m *Mesh) handleAccept(p *peer, number uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	accepted := func(send *Message) bool { return send.number == number && send.peer == p.rank }
	send, ok := removeFirst(&m.mailbox.sends, accepted)
	if !ok {
		return fmt.Errorf("%w: it accepted a message that was not offered", errProtocol)
	}
	p.sending = append(p.sending, send)
	p.wakeWriter()
	return nil
}

// checkDeliverable breaks the mesh if a message needs a rank that has gone. m.mu must be held.
// Accepted sends are left to the writer, which may have finished one without yet saying so.
func (m *Mesh) checkDeliverable() {
	var gone *peer
	remaining := 0 // other ranks that have not gone
	for _, p := range m.peers {
		if p.exitReason != "" {
			gone = p
			if len(p.receiving) > 0 {
				m.abortUndeliverable(p, p.receiving[0])
			}
		} else if p.rank != m.rank {
			remaining++
		}
	}
	if gone == nil {
		return
	}

	for _, unmatched := range [...][]*Message{m.mailbox.sends, m.mailbox.recvs} {
		for _, msg := range unmatched {
			switch {
			case msg.peer == AnyRank && remaining == 0:
				m.abortUndeliverable(gone, msg)
			case msg.peer != AnyRank && m.peers[msg.peer].exitReason != "":
				m.abortUndeliverable(m.peers[msg.peer], msg)
			}
		}
	}
}

// abortUndeliverable breaks the mesh because msg needs p, which has gone. m.mu must be held.
func (m *Mesh) abortUndeliverable(p *peer, msg *Message) {
	m.abortf("%s %s before matching %s on %s", m.Name(p.rank), p.exitReason, msg.describe(), m.Name(m.rank))
}
