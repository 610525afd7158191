package transport

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// When a wait times out, the rank that was awaited is often not at fault, but is itself waiting for another. So the
// waiting rank asks every peer how many collectives it has begun, and how long ago they last moved bytes. Control
// goroutines answer whatever their rank is doing. A rank that does not answer is therefore frozen or cut off, and one
// that has begun fewer collectives is late. If all answer and any has moved bytes within the timeout, the group is only
// slow, and a collective waits on.

// responseTimeout is how long a live peer may take to be heard over its control connection.
const responseTimeout = time.Second

// A progressReport is one rank's answer to a frameQuery.
type progressReport struct {
	rank  int
	begun uint64        // how many collectives it has begun
	idle  time.Duration // since they last moved bytes
}

// groupProgress sums up the reports of all peers.
type groupProgress struct {
	silent []int         // the ranks that did not answer
	behind []int         // the ranks that have yet to begin this rank's last collective
	idle   time.Duration // since any peer's collectives moved bytes, up to the timeout
}

// sendReport answers a frameQuery from p.
func (m *Mesh) sendReport(p *peer) {
	idle := clock() - time.Duration(m.movedAt.Load())
	milliseconds := min(idle.Milliseconds()+1, math.MaxInt32) // rounded up

	m.mu.Lock()
	defer m.mu.Unlock()
	p.queueFrame(frame{kind: frameReport, number: m.begun.Load(), size: int(milliseconds)})
}

// receiveReport passes a frameReport from p to queryProgress. It drops the report rather than block the reader.
func (m *Mesh) receiveReport(p *peer, f frame) {
	report := progressReport{rank: p.rank, begun: f.number, idle: time.Duration(f.size) * time.Millisecond}
	select {
	case m.reports <- report:
	default:
	}
}

// queryProgress asks every peer that has not exited for its progress. m.queryMu must be held.
func (m *Mesh) queryProgress() groupProgress {
	g := groupProgress{idle: m.timeout}
	m.mu.Lock()
	for _, p := range m.peers {
		if p.control != nil && p.exitReason == "" {
			g.silent = append(g.silent, p.rank)
			p.queueFrame(frame{kind: frameQuery})
		}
	}
	m.mu.Unlock()

	expired := time.After(responseTimeout)
	for len(g.silent) > 0 {
		select {
		case report := <-m.reports:
			g.silent = slices.DeleteFunc(g.silent, func(r int) bool { return r == report.rank })
			g.idle = min(g.idle, report.idle)
			if report.begun < m.begun.Load() {
				g.behind = append(g.behind, report.rank)
			}

		case <-expired:
			// A rank that left before it could answer was not stalled, and its leaving counts as progress.
			m.mu.Lock()
			g.silent = slices.DeleteFunc(g.silent, func(r int) bool { return m.peers[r].exitReason != "" })
			m.mu.Unlock()
			if len(g.silent) == 0 {
				g.idle = 0
			}
			return g

		case <-m.broken:
			return groupProgress{idle: m.timeout}
		}
	}
	return g
}

// collectiveStalled handles the timeout of a collective. It returns a later deadline if bytes still move between
// other ranks, and else breaks the mesh.
func (m *Mesh) collectiveStalled() (time.Time, error) {
	m.queryMu.Lock()
	defer m.queryMu.Unlock()
	g := m.queryProgress()
	if len(g.silent) == 0 && g.idle < m.timeout {
		return time.Now().Add(m.timeout - g.idle), nil
	}

	var causes []string
	if len(g.silent) > 0 {
		cause := fmt.Sprintf("%s stopped responding and did not reach the end of %v", m.names(g.silent), m.call)
		causes = append(causes, cause)
	}
	if len(g.behind) > 0 {
		cause := fmt.Sprintf("%s did not reach %v", m.names(g.behind), m.call)
		causes = append(causes, cause)
	}
	if causes == nil {
		var awaited []int
		for _, p := range m.awaited {
			awaited = append(awaited, p.rank)
		}
		cause := fmt.Sprintf("%s exchanged nothing with %s in %v", m.names(awaited), m.Name(m.rank), m.call)
		causes = append(causes, cause)
	}
	return time.Time{}, m.Fail(fmt.Errorf("%s within %v", strings.Join(causes, ", and "), m.timeout))
}

// messageStalled breaks the mesh because the described call, a message to or from rank, has timed out.
func (m *Mesh) messageStalled(call string, rank int, matched bool) error {
	m.queryMu.Lock()
	defer m.queryMu.Unlock()

	var err error
	self := m.Name(m.rank)
	switch {
	case matched:
		err = fmt.Errorf("%s matched %s on %s, but nothing moved for %v", m.Name(rank), call, self, m.timeout)
	case rank == AnyRank:
		err = fmt.Errorf("no rank matched %s on %s within %v", call, self, m.timeout)
	default:
		err = fmt.Errorf("%s did not match %s on %s within %v", m.Name(rank), call, self, m.timeout)
	}
	if silent := m.queryProgress().silent; len(silent) > 0 {
		err = fmt.Errorf("%s stopped responding: %w", m.names(silent), err)
	}
	return m.Fail(err)
}
