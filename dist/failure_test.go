package dist

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/tensor"
)

type call = func(context.Context, *Group) error

func allReducing[T tensor.Element](n int, op Op) call {
	return func(ctx context.Context, g *Group) error { return AllReduce(ctx, g, make([]T, n), op) }
}

func broadcasting(root int) call {
	return func(ctx context.Context, g *Group) error { return Broadcast(ctx, g, make([]int8, 4), root) }
}

func gathering(t tensor.Tensor) call {
	return func(ctx context.Context, g *Group) error { _, err := GatherRows(ctx, g, t, 0); return err }
}

func barrier(ctx context.Context, g *Group) error { return g.Barrier(ctx) }

func TestDisagreementShowsBothSides(t *testing.T) {
	usual := allReducing[float32](4, Sum)
	ring := func(ctx context.Context, g *Group) error { return usual(ctx, newGroup(g.mesh, Ring)) }
	row := tensor.Of(make([]int8, 2), 1, 2)
	eachNetwork(t, func(t *testing.T, nw network) {
		for _, c := range []struct {
			usual, odd   call
			ours, theirs string
		}{
			{usual, allReducing[float32](5, Sum), "float32[4]", "float32[5]"},
			{usual, allReducing[float32](0, Sum), "float32[4]", "float32[0]"},
			{usual, allReducing[float32](100_000, Sum), "float32[4]", "float32[100000]"},
			{usual, allReducing[int32](4, Sum), "float32[4]", "(int32[4]"},
			{usual, allReducing[float32](4, Max), "sum", "max"},
			{usual, allReducing[float32](4, Xor), "sum", "xor"},
			{usual, barrier, "AllReduce(", "Barrier()"},
			{usual, ring, "sum)", "sum, ring)"},
			{broadcasting(0), broadcasting(1), "root 0", "root 1"},
			{broadcasting(0), broadcasting(-1), "root 0", "root -1"},
			{gathering(row), gathering(tensor.Of(make([]int8, 3), 1, 3)), "int8[1 2]", "int8[1 3]"},
			{gathering(row), gathering(tensor.Tensor{}), "GatherRows", "found 0"},
		} {
			groups := joinAll(t, 4, nw.settings(4))
			errs := each(4, func(rank int) error {
				if rank == 2 {
					return c.odd(t.Context(), groups[rank])
				}
				return c.usual(t.Context(), groups[rank])
			})
			allMention(t, append(errs, groups[0].Barrier(t.Context())), "rank 2", c.ours, c.theirs)
		}
	})
}

func TestMismatchedMessageFailsBothEnds(t *testing.T) {
	groups := joinAll(t, 3, shm.settings(3))
	w := Isend(t.Context(), groups[0], make([]int8, 3), 1, 9)
	_, err := Recv(t.Context(), groups[1], make([]int8, 4), 0, 9)
	errs := []error{err, w.Wait(t.Context()), groups[2].Barrier(t.Context())}
	allMention(t, errs, "tag 9", "rank 0 sent int8[3]", "rank 1 expected int8[4]")
}

func TestSharedMistakeLeavesTheGroupWhole(t *testing.T) {
	for _, size := range []int{1, 3} {
		shm.run(t, size, func(ctx context.Context, g *Group) error {
			_, scatter := ScatterRows(ctx, g, tensor.Tensor{}, 0)
			_, recv := Recv(ctx, g, []bool{true}, -2, 0)
			_, twice := g.Sub(ctx, []int{0, 0})
			_, outside := g.Sub(ctx, nil)
			errs := []error{broadcasting(size)(ctx, g), scatter, recv, twice, Isend(ctx, g, []bool{true}, AnyRank, 0).Wait(ctx)}
			allMention(t, errs, "expected")
			allMention(t, []error{outside}, "only members")
			allMention(t, []error{allReducing[bool](1, Avg)(ctx, g)}, "no avg of bool")
			return sumRanks(ctx, g)
		})
	}
}

var blockingCalls = map[string]call{
	"AllReduce": allReducing[float32](50_000, Sum),
	"IallReduce": func(ctx context.Context, g *Group) error {
		return IallReduce(context.Background(), g, []int8{1}, Sum).Wait(ctx)
	},
	"Send": func(ctx context.Context, g *Group) error { return Send(ctx, g, []int8{1}, 2, 0) },
	"Recv": func(ctx context.Context, g *Group) error { _, err := Recv(ctx, g, []int8{1}, 2, 0); return err },
	"Sub":  func(ctx context.Context, g *Group) error { _, err := g.Sub(ctx, []int{2, g.Rank()}); return err },
}

func TestCancelTellsPeersWhy(t *testing.T) {
	eachNetwork(t, func(t *testing.T, nw network) {
		settingsOf := nw.settings(3) // each group forms at the store of the last
		for name, blocked := range blockingCalls {
			groups := joinAll(t, 3, settingsOf)
			ctx, cancel := context.WithCancelCause(t.Context())
			time.AfterFunc(20*time.Millisecond, func() { cancel(errors.New("enough")) })
			errs := each(2, func(rank int) error { return blocked([]context.Context{t.Context(), ctx}[rank], groups[rank]) })
			if !errors.Is(errs[1], context.Canceled) {
				t.Errorf("%s returned %v", name, errs[1])
			}
			allMention(t, append(errs, groups[2].Barrier(t.Context())), "rank 1 gave up", "enough")
		}
	})
}

func TestRankThatLeftIsNamed(t *testing.T) {
	eachNetwork(t, func(t *testing.T, nw network) {
		for _, blocked := range blockingCalls {
			groups := joinAll(t, 3, nw.settings(3))
			time.AfterFunc(10*time.Millisecond, func() { _ = groups[2].Close() })
			allMention(t, each(2, func(rank int) error { return blocked(t.Context(), groups[rank]) }), "dist: rank 2 ")
		}
	})
}

func TestSubNamesAMemberThatLeft(t *testing.T) {
	t.Parallel()
	groups := joinAll(t, 3, shm.settings(3))
	succeed(t, groups[2].Close())
	allMention(t, each(2, func(rank int) error {
		_, err := groups[rank].Sub(t.Context(), []int{0, 1, 2}) // they wait for rank 2 to dial
		return err
	}), "dist: rank 2 closed the group before finishing Sub([0 1 2])")
}

func TestSubOutlivesItsParent(t *testing.T) {
	eachGroup(t, func(ctx context.Context, g *Group) error {
		sub, err := g.Sub(ctx, []int{0, 1, 2, 3, 4, 5, 6}[:g.Size()])
		if err != nil {
			return err
		}
		return errors.Join(g.Close(), sumRanks(ctx, sub), sub.Close())
	})
}

func TestSubListsMayDiffer(t *testing.T) {
	t.Parallel()
	groups := impatient(t, shm, 2)
	allMention(t, each(2, func(rank int) error {
		_, err := groups[rank].Sub(t.Context(), []int{rank, 1 - rank})
		return err
	}), "did not reach Sub(", "another list")
}

func TestCloseEndsItsOwnCalls(t *testing.T) {
	for _, blocked := range blockingCalls {
		g := joinAll(t, 3, shm.settings(3))[0]
		time.AfterFunc(10*time.Millisecond, func() { _ = g.Close() })
		allMention(t, []error{blocked(t.Context(), g), blocked(t.Context(), g)}, "the group is closed")
	}
}

// impatient joins with a timeout that is short for rank 0, trying again if the machine is too busy for it.
func impatient(t *testing.T, nw network, size int) []*Group {
	for timeout := 300 * time.Millisecond; ; timeout *= 2 {
		settingsOf, groups := nw.settings(size), make([]*Group, size)
		err := errors.Join(each(size, func(rank int) (err error) {
			s := settingsOf(rank)
			s.Timeout = timeout * time.Duration(min(rank, 1)*9+1)
			if groups[rank], err = s.join(t.Context()); err == nil {
				t.Cleanup(func() { _ = groups[rank].Close() })
			}
			return err
		})...)
		if err == nil || timeout > patience {
			succeed(t, err)
			return groups
		}
	}
}

func TestLateRankIsNamed(t *testing.T) {
	eachNetwork(t, func(t *testing.T, nw network) {
		for name, want := range map[string]string{
			"AllReduce": "rank 2 did not reach AllReduce(float32[50000], sum) #1",
			"Recv":      "rank 2 did not match Recv(int8[1], tag 0, from 2)",
			"Sub":       "rank 2 did not reach Sub([2 0])",
		} {
			t.Run(name, func(t *testing.T) {
				groups := impatient(t, nw, 3)
				errs := each(2, func(rank int) error { return blockingCalls[name](t.Context(), groups[rank]) })
				allMention(t, append(errs, groups[2].Barrier(t.Context())), want)
			})
		}
	})
}

func TestSubgroupFailsAlone(t *testing.T) {
	shm.run(t, 3, func(ctx context.Context, g *Group) error {
		if ranks := []int{2, 1}; slices.Contains(ranks, g.Rank()) {
			sub, err := g.Sub(ctx, ranks)
			if err != nil {
				return err
			}
			defer func() { _ = sub.Close() }()
			allMention(t, []error{broadcasting(sub.Rank())(ctx, sub)}, "rank 0 (rank 2 of the job) called", "rank 1 called")
		}
		return sumRanks(ctx, g)
	})
}

func TestLocalReturnsTheFirstError(t *testing.T) {
	broken := errors.New("no data")
	err := Local(t.Context(), 3, func(ctx context.Context, g *Group) error {
		if g.Rank() == 1 {
			return broken
		}
		err := g.Barrier(ctx)
		allMention(t, []error{err}, "rank 1 failed: no data")
		return err
	})
	if err != broken {
		t.Errorf("got %v", err)
	}
}
