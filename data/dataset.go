// Package data reads samples by number, puts them in order, and gathers them into batches.
// The packages below it are sources of samples.
package data

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/vision"
)

// A Dataset is a list of samples.
type Dataset[T any] interface {
	Len() int
	// Read puts sample i in dst, reusing its memory. It is safe for concurrent use.
	Read(ctx context.Context, i int, dst *T) error
}

// An Example is an image and its class.
type Example struct {
	Image vision.Image
	Label int
}

// Subset returns the dataset whose sample i is sample rows[i] of d.
func Subset[T any](d Dataset[T], rows []int) Dataset[T] { return subset[T]{d, rows} }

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

// IsValidation reports whether a row is among the one in five that are kept for validation.
// The answer depends on nothing else, and never changes, so a row stays on its side as a dataset grows.
func IsValidation(row int) bool { return mix.Hash(uint64(row))%5 == 0 }
