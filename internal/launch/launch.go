// Package launch starts the ranks of a job on this host and watches over them.
package launch

import (
	"context"
	"fmt"
	"io"
	"os/exec"
)

// A Config describes a job.
type Config struct {
	Ranks, Restarts int
	Command         []string
	Stdout, Stderr  io.Writer
}

// A Failure is the first rank of a job to fail.
type Failure struct {
	rank, code int
	message    string
}

func (f *Failure) Error() string { return fmt.Sprintf("rank %d: %s", f.rank, f.message) }

// ExitCode returns the rank's exit status.
func (f *Failure) ExitCode() int { return f.code }

// Supervise must be called first in main. It returns at once, except in the launcher's helper process.
func Supervise() {}

// Run runs the job to its end.
func Run(ctx context.Context, c Config) error {
	if c.Ranks != 1 || len(c.Command) == 0 {
		return fmt.Errorf("cannot start %d ranks of %q", c.Ranks, c.Command)
	}
	cmd := exec.CommandContext(ctx, c.Command[0], c.Command[1:]...)
	cmd.Stdout, cmd.Stderr = c.Stdout, c.Stderr
	if err := cmd.Run(); err != nil {
		return &Failure{0, cmd.ProcessState.ExitCode(), err.Error()}
	}
	return nil
}
