package data

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// Subset returns the dataset whose sample i is sample rows[i] of d. If d is [Sharded] and rows ascends, so is the result.
func Subset[T any](d Dataset[T], rows []int) Dataset[T] {
	shards, ok := d.(Sharded)
	if !ok || !slices.IsSorted(rows) {
		return subset[T]{d, rows}
	}
	edges := slices.Clone(shards.Edges())
	for i, edge := range edges {
		edges[i], _ = slices.BinarySearch(rows, edge)
	}
	return sharded[T]{subset[T]{d, rows}, movedEdges{shards, edges}}
}

type subset[T any] struct {
	of   Dataset[T]
	rows []int
}

func (s subset[T]) Len() int { return len(s.rows) }

func (s subset[T]) Read(ctx context.Context, i int, dst *T) error {
	if i < 0 || i >= len(s.rows) {
		return fmt.Errorf("there is no sample %d among %d", i, len(s.rows))
	}
	return s.of.Read(ctx, s.rows[i], dst)
}

type sharded[T any] struct {
	Dataset[T]
	Sharded
}

type movedEdges struct {
	Sharded
	edges []int
}

func (m movedEdges) Edges() []int { return m.edges }

// Map returns the dataset whose samples are those of d after a transform. Maps chain, and stay [Sharded] if d is.
// The transform is called concurrently. It fills dst, and must not keep src or its memory, which is used again.
func Map[From, To any](d Dataset[From], transform func(src *From, dst *To) error) Dataset[To] {
	m := &mapped[From, To]{of: d, transform: transform}
	m.spare.New = func() any { return new(From) }
	if shards, ok := d.(Sharded); ok {
		return sharded[To]{m, shards}
	}
	return m
}

type mapped[From, To any] struct {
	of        Dataset[From]
	transform func(*From, *To) error
	spare     sync.Pool
}

func (m *mapped[From, To]) Len() int { return m.of.Len() }

func (m *mapped[From, To]) Read(ctx context.Context, i int, dst *To) error {
	src := m.spare.Get().(*From)
	defer m.spare.Put(src)
	if err := m.of.Read(ctx, i, src); err != nil {
		return err
	}
	return m.transform(src, dst)
}

// Edges returns the edges of a dataset's shards. One that is not [Sharded] is a single shard.
func Edges[T any](d Dataset[T]) []int {
	if shards, ok := d.(Sharded); ok {
		return shards.Edges()
	}
	return []int{0, d.Len()}
}
