// Package data reads samples by number, puts them in order, and gathers them into batches.
// The packages below it are sources of samples.
package data

import (
	"context"
	"errors"

	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/vision"
)

// A Dataset is a list of samples.
type Dataset[T any] interface {
	Len() int
	// Read puts sample i in dst, reusing its memory. It is safe for concurrent use.
	Read(ctx context.Context, i int, dst *T) error
}

// ErrDamaged marks the error of a Read whose sample is itself at fault, and could be skipped.
// A failure to reach a sample is not marked.
var ErrDamaged = errors.New("damaged sample")

// Damaged returns an error with the text of err, which also matches [ErrDamaged].
func Damaged(err error) error { return damaged{err} }

type damaged struct{ error }

func (d damaged) Unwrap() []error { return []error{d.error, ErrDamaged} }

// Sharded is implemented by a dataset whose samples lie in shards, which are cheaper to read a few at a time.
type Sharded interface {
	// Edges returns the number of each shard's first sample, and then the dataset's length. A shard may be empty.
	// The caller must not change it.
	Edges() []int
	// Prefetch says which shards, by number, are about to be read at the same time, and which will follow, soonest
	// first. It does not wait, and replaces the last hint. It fails only if the first kind cannot all be held at once.
	Prefetch(now, next []int) error
}

// An Example is an image and its class.
type Example struct {
	Image vision.Image
	Label int
}

// IsValidation reports whether a row is among the one in five that are kept for validation.
// The answer depends on nothing else, and never changes, so a row stays on its side as a dataset grows.
func IsValidation(row int) bool { return mix.Hash(uint64(row))%5 == 0 }

// IsValidationPath is like [IsValidation], for a sample that is known by its relative path, with forward slashes.
func IsValidationPath(path string) bool { return mix.Text(path)%5 == 0 }
