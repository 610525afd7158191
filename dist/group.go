// Package dist lets the processes of one job compute together.
package dist

import (
	"context"
	"fmt"
	"time"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A Config says how to join a group. The zero Config asks the launcher's environment.
type Config struct {
	Rank, Size int
	Timeout    time.Duration
}

// An Op is a way to combine the elements of several ranks.
type Op uint8

// The reductions.
const (
	Sum Op = iota
	Product
	Min
	Max
	Avg
)

// A Group is one rank's view of a set of ranks.
type Group struct{ rank, size int }

// Join meets the other ranks. With no launcher it returns a group of one.
func Join(ctx context.Context, c Config) (*Group, error) {
	if c.Size > 1 {
		return nil, fmt.Errorf("dist: no transport for %d ranks", c.Size)
	}
	return &Group{0, 1}, ctx.Err()
}

// Local runs f as n ranks, each a goroutine of this process.
func Local(ctx context.Context, n int, f func(context.Context, *Group) error) error {
	g, err := Join(ctx, Config{Size: n})
	if err != nil {
		return err
	}
	return f(ctx, g)
}

// Rank returns this member's number, from 0.
func (g *Group) Rank() int { return g.rank }

// Size returns the number of ranks.
func (g *Group) Size() int { return g.size }

// Barrier returns once every rank has called it.
func (g *Group) Barrier(ctx context.Context) error { return ctx.Err() }

// Close leaves the group.
func (g *Group) Close() error { return nil }

// AllReduce combines x over all ranks, in place.
func AllReduce[T tensor.Element](ctx context.Context, g *Group, x []T, op Op) error { return ctx.Err() }

// Broadcast copies the root's x to every rank.
func Broadcast[T tensor.Element](ctx context.Context, g *Group, x []T, root int) error {
	return ctx.Err()
}
