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

// A Letter is one end of a point-to-point message. The sender offers it, the receiver accepts once
// it has a place for it, and only then do the bytes move. So nothing is buffered, and both ends
// learn of a mismatch.
type Letter struct {
	mesh  *Mesh
	done  chan struct{} // receives once
	timer *time.Timer

	// Guarded by Mesh.mu.
	sending bool
	peer    int
	tag     int
	dtype   tensor.DType
	number  uint64
	data    []byte
	moved   int
}

// An offer is a letter that some rank wants to send to this one.
type offer struct {
	from int
	frame
}

// A mailbox holds what has not been matched, oldest first.
type mailbox struct {
	offers       []offer
	sends, recvs []*Letter
	count        uint64
	spare        []*Letter
}

func (b *mailbox) forget(rank int) {
	b.offers = slices.DeleteFunc(b.offers, func(o offer) bool { return o.from == rank })
}

// take removes and returns the first element of *s that matches.
func take[T any](s *[]T, match func(T) bool) (v T, ok bool) {
	i := slices.IndexFunc(*s, match)
	if i < 0 {
		return v, false
	}
	v = (*s)[i]
	*s = slices.Delete(*s, i, i+1)
	return v, true
}

func (l *Letter) wants(o offer) bool {
	return l.tag == o.tag && (l.peer == o.from || l.peer == AnyRank)
}

func (l *Letter) describe() string {
	what := fmt.Sprintf("%v[%d], tag %d", l.dtype, len(l.data)/l.dtype.Size(), l.tag)
	switch {
	case l.sending:
		return fmt.Sprintf("Send(%s, to %d)", what, l.peer)
	case l.peer == AnyRank:
		return fmt.Sprintf("Recv(%s, from any)", what)
	}
	return fmt.Sprintf("Recv(%s, from %d)", what, l.peer)
}

// Post starts to send data to a rank, or to receive it. Letters with the same ranks and tag match
// in the order of posting, and move whether or not anyone waits. Any goroutine may post.
func (m *Mesh) Post(sending bool, rank, tag int, dtype tensor.DType, data []byte) *Letter {
	m.mu.Lock()
	defer m.mu.Unlock()
	l, ok := take(&m.mail.spare, func(*Letter) bool { return true })
	if !ok {
		l = &Letter{mesh: m, done: make(chan struct{}, 1), timer: time.NewTimer(m.timeout)}
	}
	m.mail.count++
	l.sending, l.peer, l.tag, l.dtype, l.number, l.data, l.moved = sending, rank, tag, dtype, m.mail.count, data, 0
	if m.failure.Load() != nil {
		return l
	}
	if sending {
		m.mail.sends = append(m.mail.sends, l)
		if f := (frame{frameOffer, dtype, l.number, tag, len(data)}); rank == m.rank {
			m.offered(offer{rank, f})
		} else {
			m.peers[rank].post(f)
		}
	} else if o, ok := take(&m.mail.offers, l.wants); ok {
		m.match(l, o)
	} else {
		m.mail.recvs = append(m.mail.recvs, l)
	}
	if rank == AnyRank || m.peers[rank].fate != "" {
		m.checkDeliverable()
	}
	return l
}

// Wait returns the other rank once the letter has moved. Even with an error, its memory is then free.
// It must be called once, and spends the letter.
func (l *Letter) Wait(ctx context.Context) (rank int, err error) {
	m := l.mesh
	l.timer.Reset(m.timeout)
	defer func() {
		l.timer.Stop()
		m.mu.Lock() // even after an error, to outlast a copy to this same rank
		defer m.mu.Unlock()
		if err == nil {
			rank, l.data = l.peer, nil
			m.mail.spare = append(m.mail.spare, l)
		}
	}()
	for err == nil {
		expired := false
		select {
		case <-l.done:
			return 0, nil
		case <-m.stopped:
		case <-ctx.Done():
		case <-l.timer.C:
			expired = true
		}
		m.mu.Lock()
		what, peer, done := l.describe(), l.peer, len(l.done) > 0
		quiet, matched := l.progress()
		m.mu.Unlock()
		switch {
		case done:
		case !expired:
			if err = m.Err(); err == nil {
				err = m.Cancel(ctx, what)
			}
		case quiet >= m.timeout:
			err = m.letterStalled(what, peer, matched)
		default:
			l.timer.Reset(m.timeout - quiet)
		}
	}
	return AnyRank, err
}

// progress returns for how long no letter has moved to or from l's rank, since l may be waiting
// behind another, and whether l was matched. Mesh.mu must be held.
func (l *Letter) progress() (quiet time.Duration, matched bool) {
	var last time.Duration
	for _, p := range l.mesh.peers {
		if l.peer == p.rank || l.peer == AnyRank {
			last = max(last, p.movedAt)
			matched = matched || slices.Contains(p.sending, l) || slices.Contains(p.receiving, l)
		}
	}
	return clock() - last, matched
}

// offered matches o with the oldest receive that wants it, or keeps it. m.mu must be held.
func (m *Mesh) offered(o offer) {
	if m.failure.Load() != nil {
		return // the receives' memory is no longer ours
	}
	if l, ok := take(&m.mail.recvs, func(l *Letter) bool { return l.wants(o) }); ok {
		m.match(l, o)
	} else {
		m.mail.offers = append(m.mail.offers, o)
	}
}

// match starts to move o into l. m.mu must be held.
func (m *Mesh) match(l *Letter, o offer) {
	l.peer = o.from
	switch p := m.peers[o.from]; {
	case o.dtype != l.dtype || o.size != len(l.data):
		m.abortf("ranks disagree on the message with tag %d: %s sent %v[%d], but %s expected %v[%d]", l.tag,
			m.Name(o.from), o.dtype, o.size/max(o.dtype.Size(), 1), m.Name(m.rank), l.dtype, len(l.data)/l.dtype.Size())
	case o.from == m.rank:
		sent, _ := take(&m.mail.sends, func(s *Letter) bool { return s.number == o.number })
		copy(l.data, sent.data)
		sent.done <- struct{}{}
		l.done <- struct{}{}
	default:
		p.receiving = append(p.receiving, l)
		p.post(frame{kind: frameAccept, number: o.number})
	}
}

func (m *Mesh) accepted(p *peer, number uint64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	l, ok := take(&m.mail.sends, func(l *Letter) bool { return l.number == number && l.peer == p.rank })
	if !ok {
		return fmt.Errorf("%w: it accepted a message that was not offered", errProtocol)
	}
	p.sending = append(p.sending, l)
	p.kickWriter()
	return nil
}

// moved records that n more bytes of l, the first of queue, have crossed.
func (m *Mesh) moved(l *Letter, queue *[]*Letter, n int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peers[l.peer].movedAt = clock()
	if l.moved += n; l.moved == len(l.data) {
		*queue = slices.Delete(*queue, 0, 1)
		l.done <- struct{}{}
	}
}

// checkDeliverable breaks the mesh if a letter needs a rank that has gone. m.mu must be held.
// Letters being sent are left to the writer, which may have finished one without yet saying so.
func (m *Mesh) checkDeliverable() {
	var gone *peer
	others := 0
	for _, p := range m.peers {
		if p.fate != "" {
			gone = p
			m.undeliverable(p, p.receiving)
		} else if p.rank != m.rank {
			others++
		}
	}
	if gone == nil {
		return
	}
	for _, letters := range [...][]*Letter{m.mail.sends, m.mail.recvs} {
		for i, l := range letters {
			if l.peer == AnyRank && others == 0 {
				m.undeliverable(gone, letters[i:])
			} else if l.peer != AnyRank && m.peers[l.peer].fate != "" {
				m.undeliverable(m.peers[l.peer], letters[i:])
			}
		}
	}
}

// undeliverable breaks the mesh over the first of letters, if there is one. m.mu must be held.
func (m *Mesh) undeliverable(p *peer, letters []*Letter) {
	if len(letters) > 0 {
		m.abortf("%s %s before matching %s on %s", m.Name(p.rank), p.fate, letters[0].describe(), m.Name(m.rank))
	}
}
