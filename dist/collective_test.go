package dist

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/gaggle-ml/gaggle/dist/internal/reduce"
	"github.com/gaggle-ml/gaggle/tensor"
)

// lengths of 4-byte elements lie around the edges of a cache line, of the payloads that travel with
// a header, and of a chunk.
var lengths = []int{0, 1, 2, 6, 8, 9, 256, 257, 2048, 2049, 65537, 140_001}

func ramp(rank, n int) []int32 {
	x := make([]int32, n)
	for i := range x {
		x[i] = int32(i*(rank+1) + rank)
	}
	return x
}

func checkSum(ctx context.Context, g *Group, n int) error {
	x, size := ramp(g.Rank(), n), g.Size()
	if err := AllReduce(ctx, g, x, Sum); err != nil {
		return err
	}
	for i, got := range x {
		if want := int32(i*size*(size+1)/2 + size*(size-1)/2); got != want {
			return fmt.Errorf("rank %d: element %d of %d is %d, want %d", g.Rank(), i, n, got, want)
		}
	}
	return nil
}

func checkBroadcast(ctx context.Context, g *Group, n, root int) error {
	x := ramp(g.Rank(), n)
	if err := Broadcast(ctx, g, x, root); err != nil {
		return err
	}
	if !bytes.Equal(bytesOf(x), bytesOf(ramp(root, n))) {
		return fmt.Errorf("rank %d lacks the %d elements of root %d", g.Rank(), n, root)
	}
	return nil
}

func TestAllReduce(t *testing.T) {
	eachGroup(t, func(ctx context.Context, g *Group) error {
		for _, algorithm := range []Algorithm{Auto, Direct, Ring, Halving} {
			g := newGroup(g.mesh, algorithm)
			for _, n := range lengths {
				if err := errors.Join(checkSum(ctx, g, n), checkReduction(ctx, g, min(n, 2049), Avg, as[float32])); err != nil {
					return fmt.Errorf("%v: %w", algorithm, err)
				}
			}
		}
		return nil
	})
}

func as[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64](v int) T {
	return T(v)
}

// checkReduction compares with one rank's reduction of values so small that order cannot matter.
func checkReduction[T tensor.Element](ctx context.Context, g *Group, n int, op Op, from func(int) T) error {
	values := func(rank int) []T {
		x := make([]T, n)
		for i := range x {
			x[i] = from((i>>rank&1 + 1) * min(i%5, 1))
		}
		return x
	}
	x, want := values(g.Rank()), bytesOf(values(0))
	err := AllReduce(ctx, g, x, op)
	k := reduce.For(tensor.DTypeOf[T](), reduce.Op(op))
	if k == nil && err != nil {
		return nil
	} else if k == nil || err != nil {
		return fmt.Errorf("%v of %T gave error %v", op, x, err)
	}
	for rank := 1; rank < g.Size(); rank++ {
		k.Combine(want, want, bytesOf(values(rank)))
	}
	if k.Divide != nil {
		k.Divide(want, g.Size())
	}
	if !bytes.Equal(bytesOf(x), want) {
		return fmt.Errorf("rank %d has the wrong %v of %d of %T", g.Rank(), op, n, x)
	}
	return nil
}

func TestEveryReduction(t *testing.T) {
	eachNetwork(t, func(t *testing.T, nw network) {
		nw.run(t, 3, func(ctx context.Context, g *Group) (err error) {
			for op := Sum; op <= Xor+1; op++ {
				for _, n := range []int{11, 8200} {
					err = errors.Join(err,
						checkReduction(ctx, g, n, op, func(v int) bool { return v == 1 }),
						checkReduction(ctx, g, n, op, as[int8]), checkReduction(ctx, g, n, op, as[uint8]),
						checkReduction(ctx, g, n, op, as[int16]), checkReduction(ctx, g, n, op, as[uint16]),
						checkReduction(ctx, g, n, op, as[int32]), checkReduction(ctx, g, n, op, as[uint32]),
						checkReduction(ctx, g, n, op, as[int64]), checkReduction(ctx, g, n, op, as[uint64]),
						checkReduction(ctx, g, n, op, as[float32]), checkReduction(ctx, g, n, op, as[float64]),
						checkReduction(ctx, g, n, op, func(v int) tensor.Float16 { return tensor.ToFloat16(float32(v)) }),
						checkReduction(ctx, g, n, op, func(v int) tensor.BFloat16 { return tensor.ToBFloat16(float32(v)) }),
					)
				}
			}
			return err
		})
	})
}

func TestSameBitsOnEveryRankAndTransport(t *testing.T) {
	t.Parallel()
	const size = 5
	for _, host := range []func(int) int{together, uneven, func(rank int) int { return rank }} {
		results := make([][]byte, 2*size)
		for i, tcpOnly := range []bool{false, true} {
			network{tcpOnly: tcpOnly, host: host}.run(t, size, func(ctx context.Context, g *Group) error {
				random, result := rand.New(rand.NewPCG(1, uint64(g.Rank()))), &results[i*size+g.Rank()]
				for _, algorithm := range []Algorithm{Auto, Ring, Halving} {
					for _, n := range []int{100, 170_003} {
						x := make([]float32, n)
						for j := range x {
							x[j] = random.Float32() - 0.5
						}
						if err := AllReduce(ctx, newGroup(g.mesh, algorithm), x, Sum); err != nil {
							return err
						}
						*result = append(*result, bytesOf(x)...)
					}
				}
				return nil
			})
		}
		for i, result := range results {
			if !bytes.Equal(result, results[0]) {
				t.Errorf("rank %d of run %d has other bits", i%size, i/size)
			}
		}
	}
}

func TestBroadcast(t *testing.T) {
	eachGroup(t, func(ctx context.Context, g *Group) (err error) {
		for i, n := range lengths {
			err = errors.Join(err, checkBroadcast(ctx, g, n, i%g.Size()))
		}
		for root := range g.Size() {
			err = errors.Join(err, checkBroadcast(ctx, g, 3000, root))
		}
		return err
	})
}

func TestBarrier(t *testing.T) {
	eachNetwork(t, func(t *testing.T, nw network) {
		var arrived atomic.Int32
		nw.run(t, 7, func(ctx context.Context, g *Group) error {
			for round := range int32(40) {
				arrived.Add(1)
				if err := g.Barrier(ctx); err != nil {
					return err
				}
				if n := arrived.Load(); n < 7*(round+1) {
					return fmt.Errorf("barrier %d opened after %d arrivals", round, n)
				}
			}
			return nil
		})
	})
}

func TestScatterAndGatherRows(t *testing.T) {
	eachGroup(t, func(ctx context.Context, g *Group) error {
		for i, shape := range [][]int{{10, 3}, {3, 2, 2}, {0, 4}, {5, 0}, {9, 20_000}, {1}} {
			size, _ := tensor.ByteSize(tensor.I32, shape)
			root, whole := i%g.Size(), tensor.Of(ramp(0, size/4), shape...)
			var given tensor.Tensor
			if g.Rank() == root {
				given = whole
			}
			share, err := ScatterRows(ctx, g, given, root)
			if err != nil {
				return err
			}
			if i == 0 && g.Size() == 4 && share.Shape()[0] != []int{2, 2, 3, 3}[g.Rank()] {
				return fmt.Errorf("rank %d got %v of 10 rows", g.Rank(), share)
			}
			back, err := GatherRows(ctx, g, share, root)
			if err != nil {
				return err
			}
			if back.String() != given.String() || !bytes.Equal(back.Bytes(), given.Bytes()) {
				return fmt.Errorf("rank %d gave %v and got back other rows, %v", g.Rank(), given, back)
			}
		}
		return nil
	})
}

func TestAsynchronousCollectivesKeepTheirOrder(t *testing.T) {
	eachGroup(t, func(ctx context.Context, g *Group) error {
		var works []*Work
		var arrays [][]int32
		for _, n := range []int{40_000, 1, 3000, 2} {
			arrays = append(arrays, ramp(g.Rank(), n))
			works = append(works, IallReduce(ctx, g, arrays[len(works)], Max))
		}
		if err := sumRanks(ctx, g); err != nil {
			return err
		}
		for i, w := range works {
			if !w.isDone() || w.Wait(ctx) != nil || !slices.Equal(arrays[i], ramp(g.Size()-1, len(arrays[i]))) {
				return fmt.Errorf("all-reduce %d is unfinished or wrong: %v", i, w.Wait(ctx))
			}
		}
		return nil
	})
}

func TestSub(t *testing.T) {
	eachNetwork(t, func(t *testing.T, nw network) {
		nw.run(t, 5, func(ctx context.Context, g *Group) error {
			var subs []*Group
			for _, ranks := range [][]int{{4, 0, 1}, {2, 3}, {4, 0, 1}, {3}, {1, 2, 3, 4, 0}} {
				if want := slices.Index(ranks, g.Rank()); want >= 0 {
					sub, err := g.Sub(ctx, ranks)
					if err != nil {
						return err
					}
					if subs = append(subs, sub); sub.Rank() != want || sub.Size() != len(ranks) {
						return fmt.Errorf("rank %d is %d of %d in %v", g.Rank(), sub.Rank(), sub.Size(), ranks)
					}
				}
			}
			err := errors.Join(sumRanks(ctx, g), g.Close()) // subgroups outlive their parent
			if last := subs[len(subs)-1]; last.Rank() < 2 {
				nested, err := last.Sub(ctx, []int{1, 0})
				if err != nil {
					return err
				}
				subs = append(subs, nested)
			}
			for _, sub := range subs {
				err = errors.Join(err, checkSum(ctx, sub, 5000), sub.Close())
			}
			return err
		})
	})
}

// More ranks and hosts than meet in one round make the header exchange a tree.
func TestManyRanks(t *testing.T) {
	for _, host := range []func(int) int{together, func(rank int) int { return max(rank-9, 0) }} {
		network{host: host}.run(t, 19, func(ctx context.Context, g *Group) error {
			return errors.Join(sumRanks(ctx, g), checkSum(ctx, g, 9001), checkBroadcast(ctx, g, 3, 17), checkBroadcast(ctx, g, 9001, 5))
		})
	}
}

func TestRandomPrograms(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		hosts := make([]int, 2+random.IntN(5))
		for i := range hosts {
			hosts[i] = random.IntN(3)
		}
		nw := network{tcpOnly: seed%4 == 0, host: func(rank int) int { return hosts[rank] }}
		nw.run(t, len(hosts), func(ctx context.Context, g *Group) (err error) {
			random := rand.New(rand.NewPCG(seed, 1))
			for range 10 {
				if n := random.IntN(1 << random.IntN(18)); random.IntN(2) == 0 {
					err = checkSum(ctx, g, n)
				} else {
					err = checkBroadcast(ctx, g, n, random.IntN(g.Size()))
				}
				if err != nil {
					return fmt.Errorf("seed %d: %w", seed, err)
				}
			}
			return nil
		})
	}
}

func TestBlockingCallsDoNotAllocate(t *testing.T) {
	const runs = 50
	for _, nw := range networks {
		nw.run(t, 3, func(ctx context.Context, g *Group) (err error) {
			short, long := make([]float32, 1), make([]float32, 40_000)
			in, out := Split(make([]float32, 120_000), 3), Split(make([]float32, 120_000), 3)
			calls := func() {
				err = errors.Join(err, Reduce(ctx, g, short, Max, 1), Reduce(ctx, g, long, Sum, 1), AllGather(ctx, g, out, long),
					Gather(ctx, g, out, long, 0), Scatter(ctx, g, long, in, 2), ReduceScatter(ctx, g, long, in, Sum),
					AllToAll(ctx, g, out, in), WeightedAverage(ctx, g, 1, short, long))
				err = errors.Join(err, g.Barrier(ctx),
					AllReduce(ctx, g, short, Sum), AllReduce(ctx, g, long, Avg),
					Broadcast(ctx, g, short, 1), Broadcast(ctx, g, long, 2))
				if g.Rank() == 0 {
					err = errors.Join(err, Send(ctx, g, long, 2, 0))
				} else if g.Rank() == 2 && err == nil {
					_, err = Recv(ctx, g, long, AnyRank, 0)
				}
			}
			if g.Rank() != 0 {
				for range runs + 1 {
					calls()
				}
			} else if n := testing.AllocsPerRun(runs, calls); n > 0 { // of all ranks together
				t.Errorf("%s: %v allocations", nw.name, n)
			}
			return err
		})
	}
}
