package transport

import (
	"context"
	"fmt"
	"math/big"
	"math/bits"
	"runtime"
	"time"
)

// Waking a sleeping thread takes longer than a short collective does, so a rank whose step cannot move waits in three
// phases. First it spins, trying the step again and again, but only if every rank of its host has a core. Then it
// yields its core between tries, in case the rank that it awaits needs that core. Then it sleeps in the poller until a
// link is ready, the mesh breaks, the context ends or the timeout passes. Any movement starts the phases afresh.
// So a rank that waits long uses no CPU time, and ranks that share a core hold each other up by one spin at most.

const (
	spinUntil  = 20 * time.Microsecond
	yieldUntil = 300 * time.Microsecond

	// spinTries is how many times a spinning rank tries its step between readings of the clock.
	spinTries = 64
	// recordEvery is how many moves a rank that never sleeps makes between calls of recordProgress.
	recordEvery = 64
)

// A waitMode is how a rank waits before it sleeps.
type waitMode uint8

const (
	waitSpin    waitMode = iota // each rank has a core: spin, and then yield the thread
	waitYield                   // ranks outnumber cores, so spinning would delay the one awaited: yield the thread
	waitGosched                 // other ranks are goroutines of this process: yield to Go's scheduler
)

// chooseWaitMode compares the number of ranks on rank's host with the number of cores that any of them may use.
func chooseWaitMode(endpoints []Endpoint, rank int) waitMode {
	self := endpoints[rank]
	ranks := 0
	affinity := new(big.Int)
	for r, e := range endpoints {
		if r != rank && e.Process == self.Process {
			return waitGosched
		}
		if e.Host == self.Host {
			ranks++
			affinity.Or(affinity, new(big.Int).SetBytes(e.Cores))
		}
	}

	cores := 0
	for _, word := range affinity.Bits() {
		cores += bits.OnesCount(uint(word))
	}
	if ranks > cores {
		return waitYield
	}
	return waitSpin
}

var clockStart = time.Now()

// clock returns the time since the process started. It reads only the monotonic clock, at half the cost of time.Now.
func clock() time.Duration { return time.Since(clockStart) }

// drive advances the step until it is done.
func (m *Mesh) drive() error {
	var idleTries int           // since anything moved
	var idleSince time.Duration // the first reading of the clock since anything moved, or 0
	for {
		moved, done, err := m.advance()
		if moved {
			m.moves++
			if m.moves%recordEvery == 0 {
				m.recordProgress()
			}
		}
		if done || err != nil {
			return err
		}

		if moved {
			idleTries, idleSince = 0, 0
			if err := m.Check(); err != nil {
				return err
			}
			continue
		}

		idleTries++
		if m.waitMode == waitSpin && idleTries%spinTries != 0 {
			continue
		}
		if err := m.Check(); err != nil {
			return err
		}

		now := clock()
		if idleSince == 0 {
			idleSince = now
		}
		switch idle := now - idleSince; {
		case m.waitMode == waitSpin && idle < spinUntil:
			// Keep spinning.
		case idle < yieldUntil:
			m.yield()
		default:
			if err := m.sleep(time.Now().Add(m.timeout - idle)); err != nil {
				return err
			}
			idleTries, idleSince = 0, 0
		}
	}
}

// recordProgress notes that bytes have moved, for ranks that have waited long and ask.
func (m *Mesh) recordProgress() { m.movedAt.Store(int64(clock())) }

func (m *Mesh) yield() {
	if m.waitMode == waitGosched {
		runtime.Gosched()
	} else {
		yieldThread()
	}
}

// Check returns an error if the mesh is broken, and breaks it if the collective's context has ended.
func (m *Mesh) Check() error {
	if err := m.Err(); err != nil {
		return err
	}
	if m.ctx.Err() != nil {
		return m.Cancel(m.ctx, m.call.String())
	}
	return nil
}

// A Polled context learns that it has ended only when the waiting thread calls Poll.
// Python's Ctrl-C is such an end: its handler runs only on the main thread, when that thread asks.
type Polled interface {
	context.Context
	Poll()
}

// PollEvery is how often a sleeping rank calls [Polled.Poll].
const PollEvery = 50 * time.Millisecond

// sleep returns once some transfer has moved. At the deadline it fails, unless other ranks are still moving bytes.
func (m *Mesh) sleep(deadline time.Time) error {
	m.watchContext()
	polled, _ := m.ctx.(Polled)
	for {
		wakeAt := deadline
		if polled != nil && time.Until(deadline) > PollEvery {
			wakeAt = time.Now().Add(PollEvery)
		}

		moved, err := m.sleepOnce(wakeAt)
		switch {
		case err != nil:
			// If err is the mesh's own failure, Fail returns that as it is.
			return m.Fail(fmt.Errorf("%s cannot wait: %w", m.Name(m.rank), err))
		case moved:
			m.recordProgress()
			return nil
		case time.Now().After(deadline):
			deadline, err = m.collectiveStalled()
			if err != nil {
				return err
			}
		case polled != nil:
			polled.Poll()
		}
	}
}

// sleepOnce sleeps until anything wakes the poller or wakeAt passes, and reports whether the step then moved.
func (m *Mesh) sleepOnce(wakeAt time.Time) (moved bool, err error) {
	m.prepareSleep()
	// A peer that acted before prepareSleep has sent no wake-up, so look once more.
	moved, _, err = m.advance()
	if !moved && err == nil {
		err = m.block(wakeAt)
	}
	for _, p := range m.awaited {
		p.link.finishSleep()
	}
	if moved || err != nil {
		return moved, err
	}

	moved, _, err = m.advance()
	return moved, err
}

// block sleeps in the poller, unless the collective has already failed.
func (m *Mesh) block(wakeAt time.Time) error {
	if err := m.Check(); err != nil {
		return err
	}
	return m.poller.sleep(m.interests, wakeAt)
}

// prepareSleep fills m.awaited and m.interests from the unfinished transfers. The two transfers of one peer
// share an interest, since a poller takes each descriptor once.
func (m *Mesh) prepareSleep() {
	m.awaited = m.awaited[:0]
	m.interests = m.interests[:0]
	for i := range m.step {
		t := &m.step[i]
		if t.left == 0 {
			continue
		}
		p := t.peer
		want := p.link.prepareSleep(t.action == actSend || t.action == actReply)

		if listed := p.awaitedIndex < len(m.awaited) && m.awaited[p.awaitedIndex] == p; listed {
			have := &m.interests[p.awaitedIndex]
			have.read = have.read || want.read
			have.write = have.write || want.write
			continue
		}
		p.awaitedIndex = len(m.awaited)
		m.awaited = append(m.awaited, p)
		m.interests = append(m.interests, want)
	}
}

// watchContext makes the end of the collective's context wake the poller. That allocates, so the watch
// stays in place for later calls with the same context: a needless wake-up does no harm.
func (m *Mesh) watchContext() {
	done := m.ctx.Done()
	if done == nil || done == m.watchedDone {
		return
	}
	m.unwatch()
	m.watchedDone = done
	m.unwatch = context.AfterFunc(m.ctx, m.poller.wake)
}
