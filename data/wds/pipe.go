package wds

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/gaggle-ml/gaggle/internal/remote"
)

// A command is a running "pipe:" source.
type command struct {
	ctx    context.Context
	cmd    *exec.Cmd
	out    *os.File
	stderr tail
	stop   func() bool
	err    error // set once it has been waited for
}

func openPipe(ctx context.Context, line string) (source, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return source{}, err
	}
	defer w.Close()
	c := &command{ctx: ctx, cmd: exec.CommandContext(ctx, "sh", "-c", line), out: r}
	c.cmd.Stdout, c.cmd.Stderr, c.cmd.WaitDelay = w, &c.stderr, time.Second
	if err := c.cmd.Start(); err != nil {
		r.Close()
		return source{}, err
	}
	c.stop = context.AfterFunc(ctx, func() { r.Close() }) // the shell's children may outlive it, and hold the pipe open
	return source{c, unknown}, nil
}

func (c *command) Read(p []byte) (int, error) {
	if c.err != nil {
		return 0, c.err
	}
	limit := 4 * stallLimit // as long as a server gets over all its tries
	_ = c.out.SetReadDeadline(time.Now().Add(limit))
	n, err := c.out.Read(p)
	if err == io.EOF {
		timer := time.AfterFunc(limit, func() { _ = c.cmd.Process.Kill() })
		defer timer.Stop()
		c.err = io.EOF
		const brokenPipe = 141
		if err := c.cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) && c.cmd.ProcessState.ExitCode() != brokenPipe {
			c.err = fmt.Errorf("the command failed: %w: %s", err, remote.Redact(string(bytes.TrimSpace(c.stderr))))
		}
		err = c.err
	}
	if err != nil && c.ctx.Err() != nil {
		return n, context.Cause(c.ctx)
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, fmt.Errorf("the command wrote nothing for %v", limit)
	}
	return n, err
}

func (c *command) Close() error {
	c.stop()
	c.out.Close()
	if c.err == nil {
		c.err = os.ErrClosed
		_ = c.cmd.Process.Kill()
		_ = c.cmd.Wait()
	}
	return nil
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-500):]
	return len(p), nil
}
