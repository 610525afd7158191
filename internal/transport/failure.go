package transport

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A mesh breaks once, and keeps its first failure. Whichever goroutine finds one calls abort, which closes
// Mesh.broken, wakes the sleeping collective and puts deadlines on the control connections. Each writer then sends its
// peer the error's text as a last frame, and the peer aborts with that text, so the cause reaches every rank. Once all
// readers and writers have ended, Mesh.stopped is closed. Calls report the failure only after that: the process may
// then exit without leaving its peers to guess why, and no goroutine still uses the caller's memory.
//
// Leaving is a failure with ErrClosed, but its last frame is a goodbye, which breaks only the peers that still need
// this rank. A rank that dies sends nothing. Its peers see the connection end, and break at once if they need it, or
// else after deathGrace. A rank that is alive but makes no progress is found by stall.go.

const (
	// abortTimeout bounds the sending of a failure to a rank that has stopped reading.
	abortTimeout = 500 * time.Millisecond
	// leaveTimeout bounds the wait for other ranks to take in all that a leaving rank sent.
	leaveTimeout = 2 * time.Second
	// deathGrace lets ranks finish a call that a rank completed before it exited without closing.
	deathGrace = time.Second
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

// Cancel breaks the mesh because ctx, which governed the described call, has ended.
func (m *Mesh) Cancel(ctx context.Context, call string) error {
	return m.Fail(fmt.Errorf("%s gave up %s: %w", m.Name(m.rank), call, contextError(ctx)))
}

// contextError returns an error that matches both ctx's error and its cause.
func contextError(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

func (m *Mesh) abortf(format string, args ...any) { m.abort(fmt.Errorf("dist: "+format, args...)) }

// abort starts to break the mesh. Unlike Fail it does not wait, so the readers and writers can call it.
func (m *Mesh) abort(err error) {
	if !m.failure.CompareAndSwap(nil, &err) {
		return
	}

	now := time.Now()
	readBy, writeBy := now, now.Add(writeTimeout(err))
	if err == ErrClosed {
		// Read until each peer closes its end: closing with bytes unread would reset the connection,
		// and could destroy a message still on its way.
		readBy = now.Add(leaveTimeout)
	}
	for _, p := range m.peers {
		if p.control != nil {
			// These fail only if the connection is closed, which also ends its reads and writes.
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

// writeTimeout returns how long a write to a peer may take once the mesh has that failure.
func writeTimeout(failure error) time.Duration {
	if failure == ErrClosed {
		return leaveTimeout
	}
	return abortTimeout
}

// linkFailed breaks the mesh because the link to p failed with err. The reason is likely to come over the control
// connection, perhaps a little later, so it waits for that first.
func (m *Mesh) linkFailed(p *peer, err error) error {
	select {
	case <-p.gone:
	case <-m.broken:
	case <-time.After(responseTimeout):
	}

	m.mu.Lock()
	reason := p.exitReason
	m.mu.Unlock()
	if reason == "" {
		return m.Fail(fmt.Errorf("%s was cut off during %v: %w", m.Name(p.rank), m.call, err))
	}
	return m.Fail(fmt.Errorf("%s %s before finishing %v", m.Name(p.rank), reason, m.call))
}

// names lists some ranks of the mesh, for an error.
func (m *Mesh) names(ranks []int) string { return listRanks(ranks, m.Name) }

// listRanks names the lowest few of some ranks, as in "rank 1, rank 2 and rank 5", and counts the rest.
func listRanks(ranks []int, name func(int) string) string {
	const maxNamed = 8
	sorted := slices.Sorted(slices.Values(ranks))

	var names []string
	for _, r := range sorted[:min(len(sorted), maxNamed)] {
		names = append(names, name(r))
	}
	if len(ranks) > maxNamed {
		names = append(names, fmt.Sprintf("%d more", len(ranks)-maxNamed))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}
