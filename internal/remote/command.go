package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// exitBrokenPipe is a shell's exit status when its command was ended by SIGPIPE.
const exitBrokenPipe = 128 + 13

// A commandReader reads the standard output of a running command.
type commandReader struct {
	ctx       context.Context
	cmd       *exec.Cmd
	stdout    *os.File
	stderr    tailWriter
	stall     time.Duration // the longest wait for output, and then for the command to exit
	stopWatch func() bool   // stops ctx from closing stdout
	err       error         // what Read returns once the command has been waited for
}

// OpenCommand runs a command line under sh, and returns its standard output. If the command fails, the last Read
// returns the end of its standard error in place of io.EOF. Closing the reader, or ending ctx, kills the shell.
//
// A command is never retried, so it may be silent for as long as a server may over all its tries.
func (c Client) OpenCommand(ctx context.Context, line string) (io.ReadCloser, error) {
	c = c.withDefaults()
	readEnd, writeEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writeEnd.Close()

	r := &commandReader{
		ctx:    ctx,
		cmd:    exec.CommandContext(ctx, "sh", "-c", line),
		stdout: readEnd,
		stall:  time.Duration(c.Tries) * c.Stall,
	}
	r.cmd.Stdout = writeEnd
	r.cmd.Stderr = &r.stderr
	r.cmd.WaitDelay = time.Second
	if err := r.cmd.Start(); err != nil {
		readEnd.Close()
		return nil, err
	}

	// Killing the shell does not end a Read: its children may outlive it, and hold the pipe open.
	r.stopWatch = context.AfterFunc(ctx, func() { readEnd.Close() })
	return r, nil
}

func (r *commandReader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	_ = r.stdout.SetReadDeadline(time.Now().Add(r.stall))
	n, err := r.stdout.Read(p)
	if err == io.EOF {
		r.err = r.wait()
		err = r.err
	}

	switch {
	case err != nil && r.ctx.Err() != nil:
		return n, context.Cause(r.ctx)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return n, fmt.Errorf("the command wrote nothing for %v", r.stall)
	}
	return n, err
}

// wait waits for a command whose output has ended, and returns io.EOF if it succeeded.
func (r *commandReader) wait() error {
	killer := time.AfterFunc(r.stall, func() { _ = r.cmd.Process.Kill() })
	defer killer.Stop()

	// Neither a child that keeps standard error open nor a broken pipe within the command line spoils the output.
	err := r.cmd.Wait()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) || r.cmd.ProcessState.ExitCode() == exitBrokenPipe {
		return io.EOF
	}
	message := string(bytes.TrimSpace(r.stderr))
	return fmt.Errorf("the command failed: %w: %s", err, Redact(message))
}

func (r *commandReader) Close() error {
	r.stopWatch()
	r.stdout.Close()
	if r.err == nil {
		r.err = os.ErrClosed
		_ = r.cmd.Process.Kill()
		_ = r.cmd.Wait()
	}
	return nil
}

// A tailWriter keeps the last 500 bytes that are written to it.
type tailWriter []byte

func (t *tailWriter) Write(p []byte) (int, error) {
	all := append(*t, p...)
	*t = all[max(0, len(all)-500):]
	return len(p), nil
}
