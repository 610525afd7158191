package survey

import (
	"context"
	"errors"
	"io"
)

// A Trace lets package source follow a check of shards. It travels in the context, as an httptrace.ClientTrace does,
// so that package wds need export nothing for it. Every field must be set.
type Trace struct {
	// IsArchive is given the plain tar, if there is one shard with no index. If it returns true, the check ends with
	// ErrArchive.
	IsArchive func(io.Reader) bool
	// Begin is given the names that the index has for the classes, if any. An error ends the check.
	Begin func(labels []string) error
	// Visit is given each sample in order, and never at the same time as a problem is reported.
	Visit func(Picture)
}

// ErrArchive means that the data is to be checked as an archive, and not as a shard.
var ErrArchive = errors.New("it is an archive of folders")

type traceKey struct{}

// WithTrace returns a context that carries t.
func WithTrace(ctx context.Context, t *Trace) context.Context {
	return context.WithValue(ctx, traceKey{}, t)
}

// TraceOf returns the context's trace, or nil.
func TraceOf(ctx context.Context) *Trace {
	t, _ := ctx.Value(traceKey{}).(*Trace)
	return t
}
