package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

// A meshSpec describes a mesh that is to be connected.
type meshSpec struct {
	call      string // "Join" or "Sub(…)", for errors
	id        id
	rank      int
	endpoints []Endpoint

	// These are set only for a subgroup.
	parentPeers  []*peer         // each of its ranks, as a peer in the parent
	parentBroken <-chan struct{} // abandons the connecting
}

func (spec meshSpec) isSubgroup() bool { return spec.parentPeers != nil }

// Connect returns the mesh of the whole job, given its roster.
func (n *Node) Connect(ctx context.Context, roster []Endpoint) (*Mesh, error) {
	return n.connect(ctx, meshSpec{call: "Join", id: id(roster[0].ID), rank: n.endpoint.Rank, endpoints: roster})
}

// Sub returns a new mesh of some distinct ranks of m, this one among them. Only they call it.
// If it cannot form, m breaks; once it has, each fails and closes without the other.
func (m *Mesh) Sub(ctx context.Context, ranks []int) (*Mesh, error) {
	spec := meshSpec{call: fmt.Sprintf("Sub(%v)", ranks), rank: slices.Index(ranks, m.rank), parentBroken: m.broken}
	if err := m.Err(); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, m.Cancel(ctx, spec.call)
	}

	for _, r := range ranks {
		spec.endpoints = append(spec.endpoints, m.endpoints[r])
		spec.parentPeers = append(spec.parentPeers, m.peers[r])
	}
	if len(ranks) == 1 {
		return newMesh(0, spec.endpoints, m.timeout), nil
	}

	spec.id = m.nextSubgroupID(ranks)
	sub, err := m.node.connect(ctx, spec)
	if err != nil {
		return nil, m.Fail(err)
	}
	return sub, nil
}

// nextSubgroupID derives an id from m's, the list of ranks, and how many subgroups that list has had.
// All members thus find the same id without talking, whatever other subgroups they belong to.
func (m *Mesh) nextSubgroupID(ranks []int) id {
	members := m.id.derive(ranks)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.subgroups[members]++
	return members.derive(m.subgroups[members])
}

// connect builds a mesh, and starts to serve its control connections.
func (n *Node) connect(ctx context.Context, spec meshSpec) (*Mesh, error) {
	poller, err := newPoller()
	if err != nil {
		return nil, fmt.Errorf("rank %d cannot wait for others: %w", n.endpoint.Rank, err)
	}
	m := newMesh(spec.rank, spec.endpoints, n.config.Timeout)
	m.poller = poller
	m.id = spec.id
	m.node = n
	n.refs.Add(1)

	errs := m.connectPeers(ctx, spec)
	if err := m.connectError(ctx, spec, errs); err != nil {
		m.abortf("%w", err)
		// The peers that did connect may take the mesh to be whole, and no writer runs to tell them otherwise.
		for _, p := range m.peers {
			if p.control != nil && errs[p.rank] == nil {
				p.sendLastFrame(*m.failure.Load())
			}
		}
		return nil, errors.Join(err, m.Close())
	}
	m.serve()
	return m, nil
}

// connectPeers connects to all peers at once, and returns the error of each by rank. The first cancels the rest.
func (m *Mesh) connectPeers(ctx context.Context, spec meshSpec) []error {
	ctx, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	go func() {
		select {
		case <-spec.parentBroken:
			cancel()
		case <-ctx.Done():
		}
	}()

	errs := make([]error, len(m.peers))
	var wg sync.WaitGroup
	for r, p := range m.peers {
		if r == m.rank {
			continue
		}
		wg.Go(func() {
			if spec.isSubgroup() {
				errs[r] = m.connectSubgroupPeer(ctx, p, spec.parentPeers[r])
			} else {
				errs[r] = m.connectPeer(ctx, p)
			}
			if errs[r] != nil {
				cancel()
			}
		})
	}
	wg.Wait()
	return errs
}

// connectError turns the results of connectPeers into one error, or nil. It numbers ranks as the whole job does.
func (m *Mesh) connectError(ctx context.Context, spec meshSpec, errs []error) error {
	name := func(r int) string { return fmt.Sprint("rank ", m.endpoints[r].Rank) }

	// A peer whose connecting was only cancelled is blamed only if no other has an error of its own.
	var absent []int
	for r, err := range errs {
		if err == nil {
			continue
		}
		// A dial may report its context's deadline as that of its socket.
		late := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
		if late || errors.Is(err, context.Canceled) {
			absent = append(absent, r)
			continue
		}
		if exit, ok := errors.AsType[exitError](err); ok {
			return fmt.Errorf("%s %w before finishing %s", name(r), exit, spec.call)
		}
		return fmt.Errorf("%s could not be connected to %s in %s: %w", name(r), name(m.rank), spec.call, err)
	}
	if absent == nil {
		return nil
	}

	who := listRanks(absent, name)
	err := fmt.Errorf("%s did not reach %s within %v", who, spec.call, m.timeout)
	if ctx.Err() != nil {
		err = fmt.Errorf("%s had not reached %s when %s gave up: %w", who, spec.call, name(m.rank), contextError(ctx))
	} else if spec.isSubgroup() {
		err = fmt.Errorf("%w, or gave it another list, or made its calls in another order", err)
	}
	return m.node.withAcceptError(err)
}

// An exitError is the exitReason of a rank that left the parent before its subgroup formed.
type exitError string

func (e exitError) Error() string { return string(e) }

// connectSubgroupPeer is connectPeer, but gives up on a rank that has left the parent, in which it is inParent.
func (m *Mesh) connectSubgroupPeer(ctx context.Context, p, inParent *peer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-inParent.gone:
			// It may have done its part before it left, so give that time to arrive.
			time.AfterFunc(deathGrace, func() { cancel(exitError(inParent.exitReason)) })
		case <-ctx.Done():
		}
	}()

	err := m.connectPeer(ctx, p)
	if exit, ok := errors.AsType[exitError](context.Cause(ctx)); ok && err != nil {
		return exit
	}
	return err
}

// dials reports whether this rank dials p, rather than waiting to be dialed. The higher rank dials.
func (m *Mesh) dials(p *peer) bool { return m.rank > p.rank }

// connectPeer makes both connections to p.
func (m *Mesh) connectPeer(ctx context.Context, p *peer) error {
	control, err := m.openConn(ctx, p, connControl)
	if err != nil {
		return err
	}
	p.control = control // Mesh.Close closes it, even if the link fails

	conn, err := m.openConn(ctx, p, connLink)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // the link has its own descriptor
	return m.makeLink(ctx, p, conn)
}

func (m *Mesh) openConn(ctx context.Context, p *peer, kind connKind) (net.Conn, error) {
	if m.dials(p) {
		return m.node.redial(ctx, m.endpoints[p.rank], connKey{group: m.id, rank: uint32(m.rank), kind: kind})
	}
	return m.node.awaitConn(ctx, connKey{group: m.id, rank: uint32(p.rank), kind: kind})
}

// makeLink turns conn into p's link: a shmLink, with conn as its doorbell, if the two can share memory,
// and else a socketLink.
func (m *Mesh) makeLink(ctx context.Context, p *peer, conn net.Conn) error {
	var segment []byte
	err := runOrClose(ctx, conn, func() (err error) {
		segment, err = m.confirmLink(p, conn)
		return err
	})
	if err != nil {
		return errors.Join(err, unmapSegment(segment))
	}
	fd, err := detach(conn)
	if err != nil {
		return errors.Join(err, unmapSegment(segment))
	}

	if segment == nil {
		p.link = &socketLink{fd: fd}
		return nil
	}
	end := 0
	if m.dials(p) {
		end = 1
	}
	l := newShmLink(segment, end, fd)
	p.link = l
	p.inStaging, p.outStaging = l.in.staging, l.out.staging
	return nil
}

// confirmLink passes one byte from the rank that was dialed to the dialer. A node completes any valid handshake,
// so only this shows that its rank has asked for the mesh too. On a Unix socket the byte brings a segment
// of shared memory with it, if one can be made, and confirmLink returns that.
func (m *Mesh) confirmLink(p *peer, conn net.Conn) (segment []byte, err error) {
	if local, ok := conn.(*net.UnixConn); ok {
		if m.dials(p) {
			return receiveSegment(local, segmentSize(m.chunk))
		}
		return sendSegment(local, segmentSize(m.chunk))
	}

	if m.dials(p) {
		_, err = io.ReadFull(conn, make([]byte, 1))
	} else {
		_, err = conn.Write([]byte{0})
	}
	return nil, err
}
