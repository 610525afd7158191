package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// An outcome is what a process printed, and what it cost from start to exit.
type outcome struct {
	lines     []map[string]any
	seconds   float64
	megabytes float64 // at its peak
}

// result returns a number from the last line.
func (o outcome) result(key string) float64 {
	x, _ := o.lines[len(o.lines)-1][key].(float64)
	return x
}

func measure(cmd *exec.Cmd) (outcome, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	if err := cmd.Run(); err != nil {
		return outcome{}, fmt.Errorf("%v: %w\n%s", cmd, err, &stderr)
	}
	o := outcome{seconds: time.Since(start).Seconds(), megabytes: peakBytes(cmd.ProcessState) / 1e6}
	for text := range bytes.Lines(stdout.Bytes()) {
		var line map[string]any
		if json.Unmarshal(text, &line) == nil {
			o.lines = append(o.lines, line)
		}
	}
	if len(o.lines) == 0 {
		return o, fmt.Errorf("%v printed no JSON", cmd)
	}
	return o, nil
}

func (b *bench) ours(args ...string) (outcome, error) {
	return b.oursWith(nil, args...)
}

func (b *bench) oursWith(env []string, args ...string) (outcome, error) {
	cmd := exec.CommandContext(b.ctx, b.gaggle, append([]string{"--json"}, args...)...)
	cmd.Env = append(os.Environ(), env...)
	return measure(cmd)
}

func (b *bench) peer(env, script string, args ...string) (outcome, error) {
	cmd, err := peers.Python(b.ctx, env, append([]string{peers.Script(script)}, args...)...)
	if err != nil {
		return outcome{}, err
	}
	return measure(cmd)
}

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
