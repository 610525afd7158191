package transport

import (
	"context"
	"fmt"
	"runtime"
	"time"
)

// A rank that cannot go on first spins, then offers its core to others between tries, then sleeps.
const (
	spinTries  = 64 // between looks at the clock
	spinFor    = 20 * time.Microsecond
	yieldUntil = 300 * time.Microsecond
)

// stampEvery is how many moves a rank that never sleeps makes between notes of the time.
const stampEvery = 64

// A pace is how a rank waits before it sleeps.
type pace uint8

const (
	paceSpin      pace = iota // each rank has a core
	paceYield                 // ranks outnumber cores, so spinning delays the one awaited
	paceGoroutine             // other ranks share this process, and need its scheduler
)

var epoch = time.Now()

// clock reads only the monotonic clock, at half the cost of time.Now.
func clock() time.Duration { return time.Since(epoch) }

// drive advances the step until it is done.
func (m *Mesh) drive() error {
	var tries int           // since anything moved
	var since time.Duration // when the clock was first read in that time
	for {
		moved, done, err := m.advance()
		if moved {
			if m.moves++; m.moves%stampEvery == 0 {
				m.stamp()
			}
		}
		if done || err != nil {
			return err
		}
		if tries++; moved {
			tries, since = 0, 0
		} else if m.pace == paceSpin && tries%spinTries != 0 {
			continue
		}
		if err := m.Check(); err != nil {
			return err
		}
		if moved {
			continue
		}
		now := clock()
		if since == 0 {
			since = now
		}
		switch waited := now - since; {
		case m.pace == paceSpin && waited < spinFor:
		case waited < yieldUntil:
			m.yield()
		default:
			if err := m.sleep(time.Now().Add(m.timeout - waited)); err != nil {
				return err
			}
			tries, since = 0, 0
		}
	}
}

// stamp notes that bytes have moved, for ranks that have waited long and ask.
func (m *Mesh) stamp() { m.movedAt.Store(int64(clock())) }

func (m *Mesh) yield() {
	if m.pace == paceGoroutine {
		runtime.Gosched()
	} else {
		yieldThread()
	}
}

// Check returns an error if the mesh is broken, and breaks it if the collective was cancelled.
func (m *Mesh) Check() error {
	if err := m.Err(); err != nil || m.ctx.Err() == nil {
		return err
	}
	return m.Cancel(m.ctx, m.what.String())
}

// A Polled context learns that it has ended only when the waiting thread asks, as Python does of Ctrl-C.
type Polled interface {
	context.Context
	Poll()
}

// PollEvery is how often a sleeping rank asks.
const PollEvery = 50 * time.Millisecond

// sleep returns once some transfer has moved.
func (m *Mesh) sleep(deadline time.Time) error {
	m.armCancel()
	polled, _ := m.ctx.(Polled)
	for {
		m.doze()
		moved, _, err := m.advance()
		if !moved && err == nil {
			wake := deadline
			if polled != nil && time.Until(wake) > PollEvery {
				wake = time.Now().Add(PollEvery)
			}
			if err = m.Check(); err == nil {
				err = m.poller.sleep(m.interests, wake)
			}
		}
		for _, p := range m.dozing {
			p.link.rouse()
		}
		if !moved && err == nil {
			moved, _, err = m.advance()
		}
		switch {
		case err != nil:
			return m.Fail(fmt.Errorf("%s cannot wait: %w", m.Name(m.rank), err)) // unless it is broken already
		case moved:
			m.stamp()
			return nil
		case time.Now().After(deadline):
			if deadline, err = m.collectiveStalled(); err != nil {
				return err
			}
		case polled != nil:
			polled.Poll()
		}
	}
}

// doze gathers what to sleep on, with one interest for each peer.
func (m *Mesh) doze() {
	m.dozing, m.interests = m.dozing[:0], m.interests[:0]
	for i := range m.step {
		t := &m.step[i]
		if t.left == 0 {
			continue
		}
		p, want := t.peer, t.peer.link.doze(t.action == actSend || t.action == actReply)
		if p.dozeIndex < len(m.dozing) && m.dozing[p.dozeIndex] == p {
			have := &m.interests[p.dozeIndex]
			have.read, have.write = have.read || want.read, have.write || want.write
			continue
		}
		p.dozeIndex = len(m.dozing)
		m.dozing, m.interests = append(m.dozing, p), append(m.interests, want)
	}
}

// armCancel makes the end of the collective's context wake the sleeper. That allocates, so it
// stays armed for later calls with the same context: a needless wake does no harm.
func (m *Mesh) armCancel() {
	if done := m.ctx.Done(); done != nil && done != m.armed {
		m.disarm()
		m.armed, m.disarm = done, context.AfterFunc(m.ctx, m.poller.wake)
	}
}
