package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// noticeTimeout bounds the telling of a failure to a rank that has stopped reading.
	noticeTimeout = 500 * time.Millisecond
	// leaveTimeout bounds the wait for other ranks to take in all that a leaving rank sent.
	leaveTimeout = 2 * time.Second
	// deathGrace lets ranks finish a call that a rank completed before it exited without closing.
	deathGrace = time.Second
	// answerTimeout is how long a rank may take to say where it is before it counts as frozen.
	answerTimeout = time.Second
)

// ErrClosed is the failure of a mesh that this rank has left.
var ErrClosed = errors.New("dist: the group is closed")

// Err returns the failure that broke the mesh, or nil. Once it returns one, the other ranks have
// been told, so this one may exit.
func (m *Mesh) Err() error {
	err := m.failure.Load()
	if err == nil {
		return nil
	}
	<-m.stopped
	return *err
}

// Fail breaks the mesh for all ranks, unless it is broken already, and returns the first failure.
// An error that blames a rank starts with its name, which the launcher looks for.
func (m *Mesh) Fail(err error) error {
	m.abortf("%w", err)
	return m.Err()
}

// Cancel fails because ctx, which governed the call described, has ended.
func (m *Mesh) Cancel(ctx context.Context, what string) error {
	return m.Fail(fmt.Errorf("%s gave up %s: %w", m.Name(m.rank), what, whyDone(ctx)))
}

// whyDone returns an error that matches both ctx's error and its cause.
func whyDone(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

func (m *Mesh) abortf(format string, args ...any) { m.abort(fmt.Errorf("dist: "+format, args...)) }

// abort starts to break the mesh. It does not wait, so the goroutines that serve peers can call it.
func (m *Mesh) abort(err error) {
	if !m.failure.CompareAndSwap(nil, &err) {
		return
	}
	now := time.Now()
	readBy, writeBy := now, now.Add(noticeTimeout)
	if err == ErrClosed {
		// Read until each peer hangs up: closing with bytes unread would reset the connection,
		// and could destroy a message still on its way.
		readBy, writeBy = now.Add(leaveTimeout), now.Add(leaveTimeout)
	}
	for _, p := range m.peers {
		if p.control != nil {
			// These fail only if the connection is closed, which also ends its calls.
			_ = p.control.SetReadDeadline(readBy)
			_ = p.control.SetWriteDeadline(writeBy)
		}
	}
	close(m.broken)
	if m.poller != nil {
		m.poller.wake()
	}
	go func() {
		m.serving.Wait()
		close(m.stopped)
	}()
}

// linkFailed explains why a link ended. The reason comes over the control connection, perhaps later.
func (m *Mesh) linkFailed(p *peer, err error) error {
	select {
	case <-p.gone:
	case <-m.broken:
	case <-time.After(answerTimeout):
	}
	m.mu.Lock()
	fate := p.fate
	m.mu.Unlock()
	if fate == "" {
		return m.Fail(fmt.Errorf("%s was cut off during %v: %w", m.Name(p.rank), m.what, err))
	}
	return m.Fail(fmt.Errorf("%s %s before finishing %v", m.Name(p.rank), fate, m.what))
}

// An answer is a rank's word on how many collectives it has begun, and how long ago they last moved bytes.
type answer struct {
	rank  int
	begun uint64
	quiet time.Duration
}

// inquire finds the ranks that say nothing, and those yet to begin this rank's last collective.
// The rank that a stalled one waits for is often itself waiting, so all are asked.
// It also finds for how long, up to the timeout, no rank's collectives have moved.
func (m *Mesh) inquire() (silent, behind []int, quiet time.Duration) {
	quiet = m.timeout
	m.mu.Lock()
	for _, p := range m.peers {
		if p.control != nil && p.fate == "" {
			silent = append(silent, p.rank)
			p.post(frame{kind: frameAsk})
		}
	}
	m.mu.Unlock()
	expired := time.After(answerTimeout)
	for len(silent) > 0 {
		select {
		case a := <-m.answers:
			silent = slices.DeleteFunc(silent, func(r int) bool { return r == a.rank })
			quiet = min(quiet, a.quiet)
			if a.begun < m.begun.Load() {
				behind = append(behind, a.rank)
			}
		case <-expired:
			m.mu.Lock()
			defer m.mu.Unlock()
			// A rank that left before it could answer was not stalled.
			if silent = slices.DeleteFunc(silent, func(r int) bool { return m.peers[r].fate != "" }); len(silent) == 0 {
				quiet = 0
			}
			return silent, behind, quiet
		case <-m.broken:
			return nil, nil, m.timeout
		}
	}
	return nil, behind, quiet
}

// collectiveStalled returns a later deadline if bytes still move between other ranks, and else fails.
func (m *Mesh) collectiveStalled() (time.Time, error) {
	m.inquiry.Lock()
	defer m.inquiry.Unlock()
	silent, behind, quiet := m.inquire()
	if len(silent) == 0 && quiet < m.timeout {
		return time.Now().Add(m.timeout - quiet), nil
	}
	var found []string
	if len(silent) > 0 {
		found = append(found, fmt.Sprintf("%s stopped responding and did not reach the end of %v", m.names(silent), m.what))
	}
	if len(behind) > 0 {
		found = append(found, fmt.Sprintf("%s did not reach %v", m.names(behind), m.what))
	}
	if found == nil {
		var awaited []int
		for _, p := range m.dozing {
			awaited = append(awaited, p.rank)
		}
		found = append(found, fmt.Sprintf("%s exchanged nothing with %s in %v", m.names(awaited), m.Name(m.rank), m.what))
	}
	return time.Time{}, m.Fail(fmt.Errorf("%s within %v", strings.Join(found, ", and "), m.timeout))
}

func (m *Mesh) letterStalled(what string, rank int, matched bool) error {
	m.inquiry.Lock()
	defer m.inquiry.Unlock()
	who := "no rank matched"
	if rank != AnyRank {
		who = m.Name(rank) + " did not match"
	}
	err := fmt.Errorf("%s %s on %s within %v", who, what, m.Name(m.rank), m.timeout)
	if matched {
		err = fmt.Errorf("%s matched %s on %s, but nothing moved for %v", m.Name(rank), what, m.Name(m.rank), m.timeout)
	}
	if silent, _, _ := m.inquire(); len(silent) > 0 {
		err = fmt.Errorf("%s stopped responding: %w", m.names(silent), err)
	}
	return m.Fail(err)
}

func (m *Mesh) names(ranks []int) string { return listRanks(ranks, m.Name) }

// listRanks names the first few of some ranks.
func listRanks(ranks []int, name func(int) string) string {
	const most = 8
	var names []string
	for _, r := range slices.Sorted(slices.Values(ranks))[:min(len(ranks), most)] {
		names = append(names, name(r))
	}
	if len(ranks) > most {
		names = append(names, fmt.Sprintf("%d more", len(ranks)-most))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}
