// Package proc runs commands so that nothing which they start outlives them, or this process.
//
// A [Guard] does that for any set of commands: the launcher has one for the ranks of a job, and [Run] has one for a
// single command, such as a trial. It takes a process to be theirs if that process
//
//   - is in the process group of one of the commands;
//   - has inherited the guard's marker, an environment variable;
//   - was adopted, after [Guard.AdoptOrphans]; or
//   - is the child of any such process.
//
// All but the first need Linux's /proc. On Windows only the commands themselves are ended.
//
// A process that gets SIGKILL cannot clean up, so each guard has a watchdog: another process, which waits on a pipe
// and does the killing if that closes. The watchdog is a shell script. A library could not start its own executable
// instead, since that would run the initialisers of a program which does not expect it. Only on a host with no
// /bin/sh, such as a container that holds just the gaggle binary, does a program stand in for the shell: see
// [Supervise].
package proc

import (
	"context"
	"errors"
	"os/exec"
	"syscall"
	"time"
)

// Grace is the time from SIGTERM to SIGKILL in [Run]. It is a variable so that tests can shorten it.
var Grace = 10 * time.Second

// Run runs a command to its end, and then kills whatever it started.
// When ctx ends, the command's process group gets SIGTERM, and after the [Grace] all are killed.
//
// The tag, which is letters, digits and dashes, lets a later process find any survivors with [KillTagged].
func Run(ctx context.Context, cmd *exec.Cmd, tag string) error {
	guard, err := NewGuard(TerminateFirst)
	if err != nil {
		return err
	}
	defer guard.Close()

	cmd.Env = append(cmd.Environ(), marker(tag))
	cmd.WaitDelay = time.Second // a descendant may hold the command's output open
	if err := guard.Start(cmd); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() {
		err := cmd.Wait()
		if errors.Is(err, exec.ErrWaitDelay) { // the command itself succeeded
			err = nil
		}
		exited <- err
	}()
	select {
	case err := <-exited:
		return err
	case <-ctx.Done():
	}

	guard.Signal(syscall.SIGTERM)
	select {
	case err = <-exited:
	case <-time.After(Grace):
		guard.kill()
		err = <-exited
	}
	if err == nil { // it was cut short, whatever its status says
		return ctx.Err()
	}
	return err
}

// KillTagged kills the processes that [Run] started with a tag, and their descendants, and counts them.
// It finds none but on Linux.
func KillTagged(tag string) int {
	g := &Guard{tag: tag}
	return g.sweep()
}
