package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// A runFunc is the RunE of a cobra command.
type runFunc = func(cmd *cobra.Command, args []string) error

// action makes a runFunc of a command's work, and gives it a context that the first SIGINT or SIGTERM cancels.
//
// A second SIGINT ends the process. A second SIGTERM does not, since a scheduler and a launcher may each send one
// while the work is being saved.
func (a *app) action(run func(ctx context.Context, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		a.started = true
		if _, err := kernel.Select(); err != nil { // GAGGLE_CPU has a bad value
			return err
		}

		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		stopReset := context.AfterFunc(ctx, func() { signal.Reset(os.Interrupt) })
		defer stopReset()

		err := run(ctx, args)
		if err != nil && ctx.Err() != nil && !hasExitCode(err) {
			return errInterrupted
		}
		return err
	}
}

// group makes cmd a command that only holds others. Alone it prints its help, and it refuses an unknown subcommand.
func group(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(children...)
	return cmd
}

// arguments requires the named positional arguments, and no others. The last name may end in "…" to mean one or more.
func arguments(names ...string) cobra.PositionalArgs {
	variadic := len(names) > 0 && strings.HasSuffix(names[len(names)-1], "…")
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("missing %s", strings.Join(names[len(args):], " "))
		}
		if len(args) > len(names) && !variadic {
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
