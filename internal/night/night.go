// Package night lets the command add to a night of package retrain what only it needs, without making that a part of
// retrain's API. As with net/http/httptrace, the additions travel in the context.
package night

import (
	"context"
	"io"
)

// A Command holds the additions. Some are typed any, since internal packages cannot import public ones.
type Command struct {
	// Recipe has the methods of retrain's type recipe. It takes the place of the Config's New, Space, Trials and Budget.
	Recipe any

	Day     *int   // if set, only the rows that have arrived by that day are there
	Builtin string // the name of the data, if it is built in

	Unbalanced bool // even if it adds a rare class

	Threads int  // of each trial; 0 means what suits the model
	Workers *int // that load each trial's batches; nil means what suits the data

	// Remote, if set, is a *tune.Command that runs this night again. Each trial is a run of it, with TrialFlag.
	Remote any
	// TrialOf is that flag's value. If it is set, the night runs only the one trial, and writes its scores to Reports.
	TrialOf string
	Reports io.Writer

	Searching func(metric string) // if set, it is told before the first trial what each is scored by
	// If set, a head-only night reports on its backbone's pass, and then says how many images the cache lacked.
	Extracting func(done, total int)
	Extracted  func(computed, total int)
}

// TrialFlag gives a trial the key of its search.
const TrialFlag = "trial-of"

// A model's Config says by these keys that it came from head-only training, and that balance was asked for.
const (
	HeadOnlyKey = "head_only"
	BalanceKey  = "balance"
)

type contextKey struct{}

// With returns a context in which retrain.Run has a command's additions.
func With(ctx context.Context, c Command) context.Context {
	return context.WithValue(ctx, contextKey{}, c)
}

// From returns what With added, or else the zero Command.
func From(ctx context.Context) Command {
	c, _ := ctx.Value(contextKey{}).(Command)
	return c
}
