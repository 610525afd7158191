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

	// Collectives run one at a time, in the order of their calls. A mutex alone would not keep that order, since an
	// asynchronous collective takes it on a goroutine of its own. So each collective first waits for lastAsync.
	lastAsync atomic.Pointer[Work] // the newest asynchronous collective, until a blocking one has waited for it

	mu       sync.Mutex // held while a collective runs; guards comm and the buffers
	comm     *collective.Comm
	dst, src [][]byte   // buffers for piecesOf
	sums     [4]float64 // a buffer for WeightedAverage

	closeOnce sync.Once
}

func newGroup(mesh *transport.Mesh, a Algorithm) *Group {
	return &Group{
		mesh:      mesh,
		algorithm: a,
		comm:      collective.New(mesh, collective.Algorithm(a)),
		dst:       make([][]byte, mesh.Size()),
		src:       make([][]byte, mesh.Size()),
	}
}

// Rank returns this member's number, from 0.
func (g *Group) Rank() int { return g.mesh.Rank() }

// Size returns the number of ranks.
func (g *Group) Size() int { return g.mesh.Size() }

// Barrier returns once every rank has called it.
func (g *Group) Barrier(ctx context.Context) error {
	return g.runInOrder(ctx, func() error { return g.comm.Barrier(ctx) })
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

	g.lockInOrder(ctx)
	defer g.mu.Unlock()
	mesh, err := g.mesh.Sub(ctx, ranks)
	if err != nil {
		return nil, err
	}
	return newGroup(mesh, g.algorithm), nil
}

// Close leaves the group, and fails this rank's calls that are in progress. What it has sent still
// arrives, and the other ranks carry on unless they need it. Closing again does nothing.
func (g *Group) Close() (err error) {
	g.closeOnce.Do(func() {
		g.mesh.Leave() // ends the collective in progress, which holds g.mu
		g.mu.Lock()
		defer g.mu.Unlock()
		err = g.mesh.Close()
	})
	return err
}

// lockInOrder locks g.mu once the asynchronous collectives that were called before have ended.
func (g *Group) lockInOrder(ctx context.Context) {
	if w := g.lastAsync.Load(); w != nil {
		g.awaitEarlier(ctx, w)
		g.lastAsync.CompareAndSwap(w, nil)
	}
	g.mu.Lock()
}

// runInOrder runs a blocking collective, in its place in the order of calls.
func (g *Group) runInOrder(ctx context.Context, run func() error) error {
	g.lockInOrder(ctx)
	defer g.mu.Unlock()
	return run()
}

// awaitEarlier waits for an earlier collective. If ctx ends first it breaks the group, which ends the
// earlier collective and makes the caller's fail.
func (g *Group) awaitEarlier(ctx context.Context, w *Work) {
	select {
	case <-w.done:
	case <-ctx.Done():
		_ = g.mesh.Cancel(ctx, "a collective that was waiting for its turn")
		<-w.done
	}
}

// startInOrder runs a collective in the background, in its place in the order of calls.
func (g *Group) startInOrder(ctx context.Context, run func() error) *Work {
	w := newWork(g)
	earlier := g.lastAsync.Swap(w)
	go func() {
		if earlier != nil {
			g.awaitEarlier(ctx, earlier)
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		w.finish(AnyRank, run())
	}()
	return w
}
