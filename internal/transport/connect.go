package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

// Connect returns the mesh of the whole job, given its roster.
func (n *Node) Connect(ctx context.Context, roster []Card) (*Mesh, error) {
	return n.connect(ctx, "Join", id(roster[0].ID), n.card.Rank, roster, nil, nil)
}

// Sub returns a new mesh of some distinct ranks of m, this one among them. Only they call it.
// If it cannot form, m breaks; once it has, each fails and closes without the other.
func (m *Mesh) Sub(ctx context.Context, ranks []int) (*Mesh, error) {
	what := fmt.Sprintf("Sub(%v)", ranks)
	if err := m.Err(); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, m.Cancel(ctx, what)
	}
	cards, known := make([]Card, len(ranks)), make([]*peer, len(ranks))
	for i, r := range ranks {
		cards[i], known[i] = m.cards[r], m.peers[r]
	}
	if len(cards) == 1 {
		return newMesh(0, cards, m.timeout), nil
	}
	members := m.id.derive(ranks)
	m.mu.Lock()
	m.children[members]++
	group := members.derive(m.children[members])
	m.mu.Unlock()

	sub, err := m.node.connect(ctx, what, group, slices.Index(ranks, m.rank), cards, known, m.broken)
	if err != nil {
		return nil, m.Fail(err)
	}
	return sub, nil
}

// connect joins this rank to each of the others at once, unless abandon is closed first.
// For a subgroup, known has each rank as a peer in the parent.
func (n *Node) connect(ctx context.Context, what string, group id, rank int, cards []Card, known []*peer, abandon <-chan struct{}) (*Mesh, error) {
	m := newMesh(rank, cards, n.config.Timeout)
	var err error
	if m.poller, err = newPoller(); err != nil {
		return nil, fmt.Errorf("rank %d cannot wait for others: %w", n.card.Rank, err)
	}
	m.node, m.id = n, group
	n.users.Add(1)

	pairing, stop := context.WithTimeout(ctx, m.timeout)
	defer stop()
	go func() {
		select {
		case <-abandon:
			stop()
		case <-pairing.Done():
		}
	}()
	errs := make([]error, len(cards))
	var wg sync.WaitGroup
	for _, p := range m.peers {
		if p.rank != rank {
			wg.Go(func() {
				if known == nil {
					errs[p.rank] = m.pair(pairing, p)
				} else {
					errs[p.rank] = m.pairKnown(pairing, p, known[p.rank])
				}
				if errs[p.rank] != nil {
					stop()
				}
			})
		}
	}
	wg.Wait()
	if err = m.explain(ctx, what, known != nil, errs); err != nil {
		m.abortf("%w", err)
		m.tellPaired(errs)
		return nil, errors.Join(err, m.Close())
	}
	m.serve()
	return m, nil
}

// tellPaired passes the failure to ranks that may think the mesh whole.
func (m *Mesh) tellPaired(errs []error) {
	for _, p := range m.peers {
		if p.control != nil && errs[p.rank] == nil {
			_, _ = p.control.Write(farewell(*m.failure.Load()))
		}
	}
}

// explain turns the outcomes of pairing into one error, which numbers ranks as the job does.
func (m *Mesh) explain(ctx context.Context, what string, sub bool, errs []error) error {
	name := func(r int) string { return fmt.Sprint("rank ", m.cards[r].Rank) }
	var absent []int
	for r, err := range errs {
		if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
			absent = append(absent, r)
		} else if fate, ok := errors.AsType[departure](err); ok {
			return fmt.Errorf("%s %w before finishing %s", name(r), fate, what)
		} else if err != nil {
			return fmt.Errorf("%s could not be connected to %s in %s: %w", name(r), name(m.rank), what, err)
		}
	}
	if absent == nil {
		return nil
	}
	err := fmt.Errorf("%s did not reach %s within %v", listRanks(absent, name), what, m.timeout)
	if ctx.Err() != nil {
		err = fmt.Errorf("%s had not reached %s when %s gave up: %w", listRanks(absent, name), what, name(m.rank), whyDone(ctx))
	} else if sub {
		err = fmt.Errorf("%w, or gave it another list, or made its calls in another order", err)
	}
	return m.node.excuse(err)
}

// A departure is the fate of a rank that left the parent before its subgroup formed.
type departure string

func (d departure) Error() string { return string(d) }

// pairKnown is pair, but gives up on a rank that has left the parent.
func (m *Mesh) pairKnown(ctx context.Context, p, inParent *peer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-inParent.gone: // it may have done its part first, so let that arrive
			time.AfterFunc(deathGrace, func() { cancel(departure(inParent.fate)) })
		case <-ctx.Done():
		}
	}()
	err := m.pair(ctx, p)
	if fate, ok := errors.AsType[departure](context.Cause(ctx)); ok && err != nil {
		return fate
	}
	return err
}

// pair makes both connections to p. The higher rank dials. The lower then says one byte over the
// link, to show that it has asked for this mesh too, and with it passes the memory to share.
func (m *Mesh) pair(ctx context.Context, p *peer) (err error) {
	dialing := m.rank > p.rank
	open := func(why purpose) (net.Conn, error) {
		if dialing {
			return m.node.dial(ctx, m.cards[p.rank], ticket{m.id, uint32(m.rank), why})
		}
		return m.node.await(ctx, ticket{m.id, uint32(p.rank), why})
	}
	if p.control, err = open(forControl); err != nil {
		return err
	}
	conn, err := open(forLink)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // the link has its own descriptor
	var segment []byte
	err = converse(ctx, conn, func() (err error) {
		local, isLocal := conn.(*net.UnixConn)
		switch {
		case isLocal && dialing:
			segment, err = acceptSegment(local, segmentSize(m.chunk))
		case isLocal:
			segment, err = offerSegment(local, segmentSize(m.chunk))
		case dialing:
			_, err = io.ReadFull(conn, make([]byte, 1))
		default:
			_, err = conn.Write([]byte{0})
		}
		return err
	})
	var fd int
	if err == nil {
		fd, err = detach(conn)
	}
	switch {
	case err != nil:
		return errors.Join(err, unmapSegment(segment))
	case segment == nil:
		p.link = &socketLink{fd: fd}
	default:
		end := 0
		if dialing {
			end = 1
		}
		l := newShmLink(segment, end, fd)
		p.link, p.inTrays, p.outTrays = l, l.in.trays, l.out.trays
	}
	return nil
}
