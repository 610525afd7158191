package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// The exit statuses of a command that does not succeed.
const (
	exitFailure = 1
	exitUsage   = 2
	exitSaved   = 75 // EX_TEMPFAIL of sysexits.h: run the command again
)

var (
	errInterrupted = errors.New("interrupted")
	errNoSamples   = errors.New("the data has no samples")
)

// An exitCoder is an error with an exit status of its own, such as that of a rank that failed.
type exitCoder interface {
	error
	ExitCode() int
}

func hasExitCode(err error) bool {
	_, ok := errors.AsType[exitCoder](err)
	return ok
}

// A savedError means that a signal stopped the work, and that the same command resumes it.
type savedError struct{ error }

func (savedError) ExitCode() int { return exitSaved }

// A usageError is a mistake in the flags or arguments that is found after they have been parsed.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// reportError writes the error that ended cmd, and returns the exit status. The error takes one line, but for any text
// after a blank line, such as a script to paste.
func (a *app) reportError(cmd *cobra.Command, err error) int {
	status := exitFailure
	if coder, ok := errors.AsType[exitCoder](err); ok {
		status = coder.ExitCode()
	}

	message := err.Error()
	maxSkips := cmd.Flags().Lookup("max-skips")
	if errors.Is(err, data.ErrDamaged) && maxSkips != nil && !maxSkips.Changed {
		message += "; --max-skips N leaves out up to N damaged samples"
	}
	if blocked, ok := errors.AsType[*graph.NoGradientError](err); ok && cmd.Flags().Lookup("head-only") != nil {
		message = withFlagsToAvoid(blocked, message)
	}
	if _, isUsage := errors.AsType[usageError](err); isUsage || !a.started {
		status = exitUsage
		oneLine := strings.Join(strings.Fields(message), " ") // cobra's suggestions take several
		message = fmt.Sprintf("%s (see %s --help)", oneLine, cmd.CommandPath())
	}

	message, script, _ := strings.Cut(message, "\n\n")
	a.display.Clear()
	a.display.Printf("gaggle: %s", remote.Redact(message)) // cobra and os quote an argument whole
	for line := range strings.Lines(script) {
		a.notice(strings.TrimSuffix(line, "\n"))
	}
	return status
}

// withFlagsToAvoid rewrites the library's advice about an operation with no gradient as flags.
func withFlagsToAvoid(blocked *graph.NoGradientError, message string) string {
	if blocked.Freeze == nil {
		return message
	}
	return fmt.Sprintf("%v: --head-only trains just the last layer, and --freeze %s all that follows the operation",
		blocked, strings.Join(blocked.Freeze, ","))
}
