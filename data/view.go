package data

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// Subset returns the dataset whose sample i is sample rows[i] of d, with the same [Labels].
// If d is [Sharded] and rows ascends, so is the result.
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

func (s subset[T]) Labels() []string { return Labels(s.of) }

func (s subset[T]) Read(ctx context.Context, i int, dst *T) error {
	if i < 0 || i >= len(s.rows) {
		return fmt.Errorf("there is no sample %d among %d", i, len(s.rows))
	}
	return s.of.Read(ctx, s.rows[i], dst)
}

// sharded is a view of a dataset, with the shards that lie under it.
type sharded[T any] struct {
	Dataset[T]
	Sharded
}

func (s sharded[T]) Labels() []string { return Labels(s.Dataset) }

// movedEdges gives shards the edges that they have in a subset.
type movedEdges struct {
	Sharded
	edges []int
}

func (m movedEdges) Edges() []int { return m.edges }

// Map returns the dataset whose samples are those of d after a transform. Maps chain, and stay [Sharded] if d is.
// The transform is called concurrently. It fills dst, and must not keep src or its memory, which is used again.
// Since it may renumber the classes, the result has no [Labels].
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
	spare     sync.Pool // of *From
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
func Edges[T any](d Dataset[T]) []int { return edgesOf(d) }

func edgesOf(d list) []int {
	if shards, ok := d.(Sharded); ok {
		return shards.Edges()
	}
	return []int{0, d.Len()}
}

// Labels returns the names of a dataset's classes, by number. A dataset gives them by a method
// "Labels() []string". Without one its classes have only numbers, and the result is nil.
func Labels[T any](d Dataset[T]) []string {
	if named, ok := d.(interface{ Labels() []string }); ok {
		return named.Labels()
	}
	return nil
}
