// Package proc runs a command so that nothing which it starts outlives it, or this process.
package proc

import (
	"context"
	"crypto/rand"
	"errors"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// Grace is from SIGTERM to SIGKILL. It is a variable so that tests can shorten it.
var Grace = 10 * time.Second

// marker is a variable by which descendants are found, even those that leave the process group.
// The tag is in its name, so that nested runs add to the markers.
func marker(tag string) string { return "GAGGLE_CHILD_" + strings.ReplaceAll(tag, "-", "_") + "=1" }

// KillTagged kills the processes that were run with a tag, and their descendants, and counts them. Only Linux finds any.
func KillTagged(tag string) int { return KillMarked(marker(tag)) }

// Run runs a command to its end. When ctx ends, its process group gets SIGTERM, and after the Grace, SIGKILL.
// The tag is letters, digits and dashes.
func Run(ctx context.Context, cmd *exec.Cmd, tag string) error {
	own := marker(rand.Text())
	cmd.Env, cmd.SysProcAttr, cmd.WaitDelay = append(cmd.Environ(), marker(tag), own), ownGroup(), time.Second
	watchdog, err := startWatchdog(own)
	if err != nil {
		return err
	}
	defer watchdog.dismiss()
	if err := cmd.Start(); err != nil {
		return err
	}
	watchdog.watch(cmd.Process.Pid)
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err = <-exited:
	case <-ctx.Done():
		signalGroup(cmd.Process, syscall.SIGTERM)
		kill := time.AfterFunc(Grace, func() { signalGroup(cmd.Process, syscall.SIGKILL) })
		if err = <-exited; err == nil || errors.Is(err, exec.ErrWaitDelay) { // it did not finish, whatever it says
			err = ctx.Err()
		}
		kill.Stop()
	}
	signalGroup(cmd.Process, syscall.SIGKILL)
	if KillMarked(own); errors.Is(err, exec.ErrWaitDelay) { // a descendant held its output open
		return nil
	}
	return err
}
