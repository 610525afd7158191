package dist

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A plan gives the length of the piece that one rank has for another.
type plan func(from, to int) int

// plans are even, empty, and uneven with some pieces empty, around the edges of a chunk.
var plans = []plan{
	func(int, int) int { return 0 },
	func(int, int) int { return 1 },
	func(int, int) int { return 300 },
	func(from, to int) int { return (from + 2*to) % 3 * 7 },
	func(from, to int) int { return []int{70_001, 0, 32_768, 5, 32_769}[(from+to)%5] },
}

// piece is what one rank has for another. All differ, and any sum of them is exact.
func piece(from, to, n int) []int32 { return ramp(8*from+to, n) }

func eachRank[T any](g *Group, f func(rank int) T) (all []T) {
	for r := range g.Size() {
		all = append(all, f(r))
	}
	return all
}

func blank(like ...[]int32) (pieces [][]int32) {
	for _, p := range like {
		pieces = append(pieces, slices.Repeat([]int32{-1}, len(p)))
	}
	return pieces
}

func serialSum(g *Group, of func(rank int) []int32) []int32 {
	sum := make([]int32, len(of(0)))
	for r := range g.Size() {
		for i, v := range of(r) {
			sum[i] += v
		}
	}
	return sum
}

// An operation sets up a collective, and returns its two forms and a check of what it did.
type operation func(ctx context.Context, g *Group, size plan, root int) (block func() error, start func() *Work, right func() bool)

func same(got, want [][]int32) bool { return slices.EqualFunc(got, want, slices.Equal) }

var operations = map[string]operation{
	"Reduce": func(ctx context.Context, g *Group, size plan, root int) (func() error, func() *Work, func() bool) {
		of := func(r int) []int32 { return piece(r, 0, size(0, 0)) }
		x, want := of(g.Rank()), of(g.Rank())
		if g.Rank() == root {
			want = serialSum(g, of)
		}
		return func() error { return Reduce(ctx, g, x, Sum, root) }, func() *Work { return Ireduce(ctx, g, x, Sum, root) },
			func() bool { return slices.Equal(x, want) }
	},
	"Broadcast": func(ctx context.Context, g *Group, size plan, root int) (func() error, func() *Work, func() bool) {
		x := piece(g.Rank(), 0, size(0, 0))
		return func() error { return Broadcast(ctx, g, x, root) }, func() *Work { return Ibroadcast(ctx, g, x, root) },
			func() bool { return slices.Equal(x, piece(root, 0, len(x))) }
	},
	"AllGather": func(ctx context.Context, g *Group, size plan, root int) (func() error, func() *Work, func() bool) {
		want := eachRank(g, func(r int) []int32 { return piece(r, 0, size(r, 0)) })
		dst, src := blank(want...), slices.Clone(want[g.Rank()])
		if g.Rank() == root {
			dst[root] = src
		}
		return func() error { return AllGather(ctx, g, dst, src) }, func() *Work { return IallGather(ctx, g, dst, src) },
			func() bool { return same(dst, want) }
	},
	"Gather": func(ctx context.Context, g *Group, size plan, root int) (func() error, func() *Work, func() bool) {
		want := eachRank(g, func(r int) []int32 { return piece(r, root, size(r, root)) })
		src := want[g.Rank()]
		if g.Rank() != root {
			want = nil
		}
		dst := blank(want...)
		return func() error { return Gather(ctx, g, dst, src, root) }, func() *Work { return Igather(ctx, g, dst, src, root) },
			func() bool { return same(dst, want) }
	},
	"Scatter": func(ctx context.Context, g *Group, size plan, root int) (func() error, func() *Work, func() bool) {
		src := eachRank(g, func(r int) []int32 { return piece(root, r, size(root, r)) })
		want := src[g.Rank()]
		if g.Rank() != root {
			src = nil
		}
		dst := blank(want)[0]
		return func() error { return Scatter(ctx, g, dst, src, root) }, func() *Work { return Iscatter(ctx, g, dst, src, root) },
			func() bool { return slices.Equal(dst, want) }
	},
	"ReduceScatter": func(ctx context.Context, g *Group, size plan, root int) (func() error, func() *Work, func() bool) {
		me, mine := g.Rank(), func(r int) []int32 { return piece(g.Rank(), r, size(0, r)) }
		src, after := eachRank(g, mine), eachRank(g, mine)
		want := serialSum(g, func(r int) []int32 { return piece(r, me, size(0, me)) })
		dst := blank(want)[0]
		if me == root {
			dst, after[me] = src[me], want
		}
		return func() error { return ReduceScatter(ctx, g, dst, src, Sum) }, func() *Work { return IreduceScatter(ctx, g, dst, src, Sum) },
			func() bool { return slices.Equal(dst, want) && same(src, after) }
	},
	"AllToAll": func(ctx context.Context, g *Group, size plan, _ int) (func() error, func() *Work, func() bool) {
		src := eachRank(g, func(r int) []int32 { return piece(g.Rank(), r, size(g.Rank(), r)) })
		want := eachRank(g, func(r int) []int32 { return piece(r, g.Rank(), size(r, g.Rank())) })
		dst := blank(want...)
		return func() error { return AllToAll(ctx, g, dst, src) }, func() *Work { return IallToAll(ctx, g, dst, src) },
			func() bool { return same(dst, want) }
	},
}

var operationNames = []string{"Reduce", "Broadcast", "AllGather", "Gather", "Scatter", "ReduceScatter", "AllToAll"}

func checkOperation(ctx context.Context, g *Group, name string, size plan, root int) error {
	block, _, right := operations[name](ctx, g, size, root)
	if err := block(); err != nil || !right() {
		return errors.Join(fmt.Errorf("%s with root %d is wrong on rank %d", name, root, g.Rank()), err)
	}
	return nil
}

func TestEveryOperation(t *testing.T) {
	eachGroup(t, func(ctx context.Context, g *Group) error {
		for i, size := range plans {
			for j, name := range operationNames {
				if err := checkOperation(ctx, g, name, size, (i+j)%g.Size()); err != nil {
					return fmt.Errorf("plan %d: %w", i, err)
				}
			}
		}
		return nil
	})
}

func TestEveryOperationProceedsByItself(t *testing.T) {
	eachGroup(t, func(ctx context.Context, g *Group) error {
		var checks []func() bool
		for _, name := range operationNames {
			_, start, right := operations[name](ctx, g, plans[2], g.Size()/2)
			start()
			checks = append(checks, right)
		}
		<-g.Ibarrier(ctx).Done()
		if i := slices.IndexFunc(checks, func(right func() bool) bool { return !right() }); i >= 0 {
			return fmt.Errorf("%s is wrong on rank %d", operationNames[i], g.Rank())
		}
		return nil
	})
}

func TestRandomPiecesOnRandomHosts(t *testing.T) {
	t.Parallel()
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 2))
		hosts := make([]int, 2+random.IntN(7))
		for i := range hosts {
			hosts[i] = random.IntN(1 + random.IntN(4))
		}
		size := func(from, to int) int {
			r := rand.New(rand.NewPCG(seed, uint64(8*from+to)))
			return r.IntN(1 << r.IntN(17))
		}
		root := random.IntN(len(hosts))
		nw := network{tcpOnly: seed%4 == 0, host: func(rank int) int { return hosts[rank] }}
		nw.run(t, len(hosts), func(ctx context.Context, g *Group) error {
			for _, name := range operationNames {
				if err := checkOperation(ctx, g, name, size, root); err != nil {
					return fmt.Errorf("seed %d: %w", seed, err)
				}
			}
			return nil
		})
	}
}

func TestAveragesAreDividedOnce(t *testing.T) {
	eachGroup(t, func(ctx context.Context, g *Group) error {
		for _, n := range []int{3, 40_000} {
			x, share := slices.Repeat([]float64{float64(2 * g.Rank())}, n*g.Size()), make([]float64, n)
			err := errors.Join(ReduceScatter(ctx, g, share, Split(x, g.Size()), Avg), Reduce(ctx, g, x, Avg, 0))
			want := float64(g.Size() - 1)
			if err != nil || slices.Min(share) != want || slices.Max(share) != want || g.Rank() == 0 && x[len(x)-1] != want {
				return fmt.Errorf("got %v and %v, want %v, with error %v", share[0], x[0], want, err)
			}
		}
		return nil
	})
}

func TestPiecesThatDisagreeAreShownToAll(t *testing.T) {
	of := func(lengths ...int) (pieces [][]int8) {
		for _, n := range lengths {
			pieces = append(pieces, make([]int8, n))
		}
		return pieces
	}
	// Rank 2 gives odd as 1, and the others as 0.
	for want, call := range map[string]func(ctx context.Context, g *Group, odd int) error{
		"rank 2 sends int8[5], but rank 1 expects int8[4]": func(ctx context.Context, g *Group, odd int) error {
			return Gather(ctx, g, of(4, 4, 4), of(4 + odd)[0], 1)
		},
		"rank 0 sends int8[4], but rank 2 expects int8[0]": func(ctx context.Context, g *Group, odd int) error {
			return Scatter(ctx, g, of(4 - 4*odd)[0], of(4, 4, 4), 0)
		},
		"rank 1 sends int8[4], but rank 2 expects int8[3]": func(ctx context.Context, g *Group, odd int) error {
			return AllGather(ctx, g, of(4, 4-odd, 4), of(4)[0])
		},
		"rank 2 sends int8[5], but rank 0 expects int8[4]": func(ctx context.Context, g *Group, odd int) error {
			return ReduceScatter(ctx, g, of(4)[0], of(4+odd, 4, 4), Sum)
		},
		"rank 2 sends int8[2], but rank 2 expects int8[1]": func(ctx context.Context, g *Group, odd int) error {
			return AllToAll(ctx, g, of(1, 1, 1), of(1, 1, 1+odd))
		},
		"rank 2 gave AllToAll(int8) #1 2 pieces: expected 3": func(ctx context.Context, g *Group, odd int) error {
			return AllToAll(ctx, g, of(1, 1, 1), of(1, 1, 1)[odd:])
		},
		"but rank 2 called Reduce(int8[1], sum, root 1)": func(ctx context.Context, g *Group, odd int) error {
			return Reduce(ctx, g, of(1)[0], Sum, odd)
		},
	} {
		for _, nw := range []network{shm, tcp} {
			groups := joinAll(t, 3, nw.settings(3))
			allMention(t, each(3, func(rank int) error { return call(t.Context(), groups[rank], rank/2) }), want)
		}
	}

	groups, ctx := joinAll(t, 2, shm.settings(2)), t.Context()
	allMention(t, each(2, func(r int) error { return AllGather(ctx, groups[r], of(1), of(1)[0]) }), "expected 2 pieces")
	allMention(t, each(2, func(r int) error { return Gather(ctx, groups[r], nil, of(1)[0], 2) }), "expected a root")
	allMention(t, each(2, func(r int) error { return ReduceScatter(ctx, groups[r], nil, make([][]float32, 2), Xor) }), "no xor of float32")
	succeed(t, each(2, func(r int) error { return sumRanks(ctx, groups[r]) })...)
}

func TestBroadcastTensor(t *testing.T) {
	scalar, _ := tensor.FromBytes(tensor.U8, nil, []byte{7})
	eachGroup(t, func(ctx context.Context, g *Group) error {
		for i, want := range []tensor.Tensor{
			scalar, tensor.Of([]bool{}, 2, 0), tensor.Of([]tensor.BFloat16{1, 2}), tensor.Of(ramp(1, 150_000), 3, 50_000),
		} {
			given := tensor.Of([]int8{1})
			if g.Rank() == i%g.Size() {
				given = want
			}
			if got, err := BroadcastTensor(ctx, g, given, i%g.Size()); err != nil || !reflect.DeepEqual(got, want) {
				return fmt.Errorf("rank %d got %v, want %v, with error %v", g.Rank(), got, want, err)
			}
		}
		if _, err := BroadcastTensor(ctx, g, tensor.Tensor{}, 0); err == nil {
			return errors.New("the zero Tensor was sent")
		}
		return nil
	})
}

func TestWeightedAverage(t *testing.T) {
	groups := joinAll(t, 3, shm.settings(3))
	average := func(weights [3]float64, arrays [3]int) []error {
		return each(3, func(r int) error {
			value := []float32{4, 8, float32(math.NaN())}[r]
			x := [][]float32{{value}, slices.Repeat([]float32{-value}, 5000)}
			err := WeightedAverage(t.Context(), groups[r], weights[r], x[:arrays[r]]...)
			if err == nil && (x[0][0] != 7 || x[1][4999] != -7) {
				t.Errorf("rank %d has %v and %v, want 7 and -7", r, x[0][0], x[1][4999])
			}
			return err
		})
	}
	allMention(t, average([3]float64{1, -1, 1}, [3]int{2, 2, 2}), "none negative")
	allMention(t, average([3]float64{}, [3]int{2, 2, 2}), "not all zero")
	allMention(t, average([3]float64{1, 1, 1}, [3]int{0, 1, 2}), "disagree on the arrays")
	succeed(t, average([3]float64{10, 30, 0}, [3]int{2, 2, 2})...)
}
