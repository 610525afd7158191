// Package dist lets the processes of one job compute together.
//
// Each process is a rank of a [Group], which it gets from [Join]; a lone process is a group of one.
// Ranks on one host share memory, and hosts talk over TCP.
//
// Every rank must call the same collectives in the same order, and all get identical bits. The order
// of a sum depends on the length, the algorithm and the placement of ranks on hosts, never on the
// transport or on timing. Blocking calls on slices allocate nothing once they have run a first time.
//
// Ranks that disagree, a rank that dies or stalls, and a cancelled context all break the group:
// every member's calls then fail with an error that names the rank and the cause. A call returns
// only once it has stopped using its buffer. A broken group stays broken; close it and join another.
package dist

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gaggle-ml/gaggle/dist/internal/collective"
	"github.com/gaggle-ml/gaggle/internal/transport"
)

// A Group is one rank's view of a set of ranks. It is safe for concurrent use, but collectives
// match in the order of their calls, so goroutines that run them at once need a group each.
type Group struct {
	mesh      *transport.Mesh
	algorithm Algorithm

	last atomic.Pointer[Work] // the newest asynchronous collective, until another has waited for it
	turn sync.Mutex           // held while a collective runs
	comm *collective.Comm
	// These spare the collective that has the turn an allocation.
	dst, src [][]byte
	sums     [4]float64

	closing sync.Once
}

func newGroup(mesh *transport.Mesh, a Algorithm) *Group {
	return &Group{
		mesh: mesh, algorithm: a, comm: collective.New(mesh, collective.Algorithm(a)),
		dst: make([][]byte, mesh.Size()), src: make([][]byte, mesh.Size()),
	}
}

// Rank returns this member's number, from 0.
func (g *Group) Rank() int { return g.mesh.Rank() }

// Size returns the number of ranks.
func (g *Group) Size() int { return g.mesh.Size() }

// Barrier returns once every rank has called it.
func (g *Group) Barrier(ctx context.Context) error {
	return g.inTurn(ctx, func() error { return g.comm.Barrier(ctx) })
}

// Sub returns a group of some ranks of g, in which ranks[i] becomes rank i. Only they call it,
// all with the same list and in the same order; a difference is found only at the timeout.
// If it cannot form, g breaks. Once it has, the two groups fail and close independently.
func (g *Group) Sub(ctx context.Context, ranks []int) (*Group, error) {
	for i, r := range ranks {
		if r < 0 || r >= g.Size() || slices.Contains(ranks[:i], r) {
			return nil, fmt.Errorf("dist: Sub(%v): expected distinct ranks from 0 to %d", ranks, g.Size()-1)
		}
	}
	if !slices.Contains(ranks, g.Rank()) {
		return nil, fmt.Errorf("dist: Sub(%v): only members call it, and rank %d is not one", ranks, g.Rank())
	}
	g.takeTurn(ctx)
	defer g.turn.Unlock()
	mesh, err := g.mesh.Sub(ctx, ranks)
	if err != nil {
		return nil, err
	}
	return newGroup(mesh, g.algorithm), nil
}

// Close leaves the group, and fails this rank's calls that are in progress. What it has sent still
// arrives, and the other ranks carry on unless they need it. Closing again does nothing.
func (g *Group) Close() (err error) {
	g.closing.Do(func() {
		g.mesh.Leave()
		g.turn.Lock()
		defer g.turn.Unlock()
		err = g.mesh.Close()
	})
	return err
}

// takeTurn locks g.turn after the asynchronous collectives that were called before.
func (g *Group) takeTurn(ctx context.Context) {
	if w := g.last.Load(); w != nil {
		g.await(ctx, w)
		g.last.CompareAndSwap(w, nil)
	}
	g.turn.Lock()
}

func (g *Group) inTurn(ctx context.Context, run func() error) error {
	g.takeTurn(ctx)
	defer g.turn.Unlock()
	return run()
}

// await waits for an earlier collective. If ctx ends first it breaks the group, which ends that one
// and fails the next.
func (g *Group) await(ctx context.Context, w *Work) {
	select {
	case <-w.done:
	case <-ctx.Done():
		_ = g.mesh.Cancel(ctx, "a collective that was waiting for its turn")
		<-w.done
	}
}

// start runs a collective in the background, in its place in the order of calls.
func (g *Group) start(ctx context.Context, run func() error) *Work {
	w := newWork(g)
	before := g.last.Swap(w)
	go func() {
		if before != nil {
			g.await(ctx, before)
		}
		g.turn.Lock()
		defer g.turn.Unlock()
		w.finish(AnyRank, run())
	}()
	return w
}
