package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// The tests run this very binary as the command, so that the race detector sees into it.
const asCommand = "GAGGLE_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
	}
	m.Run()
}

var self = Must(os.Executable())

// A shell runs commands in a folder of their own, from which no download can leave the machine.
type shell struct {
	*testing.T
	dir string
	env []string
}

func newShell(t *testing.T) *shell {
	t.Parallel()
	dir := t.TempDir()
	return &shell{t, dir, append(os.Environ(), asCommand+"=1", "GAGGLE_CACHE="+filepath.Join(dir, "cache"),
		"GAGGLE_MIRROR=http://127.0.0.1:1", "GORACE=atexit_sleep_ms=0")}
}

func (s *shell) path(name string) string { return filepath.Join(s.dir, name) }

type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type process struct {
	*exec.Cmd
	stdout, stderr output
}

// start splits a command line at spaces. The word "gaggle" in it stands for the command.
func (s *shell) start(line string) *process {
	args := strings.Fields(line)
	for i := range args {
		if args[i] == "gaggle" {
			args[i] = self
		}
	}
	ctx, cancel := context.WithTimeout(s.Context(), 5*time.Minute)
	p := &process{Cmd: exec.CommandContext(ctx, self, args...)}
	p.Dir, p.Env, p.Stdout, p.Stderr = s.dir, s.env, &p.stdout, &p.stderr
	OK(p.Start())
	s.Cleanup(func() { cancel(); p.status() })
	return p
}

func (p *process) status() int {
	if p.ProcessState == nil {
		_ = p.Wait()
	}
	return p.ProcessState.ExitCode()
}

func (s *shell) run(line string) *process {
	s.Helper()
	p := s.start(line)
	if p.status() != 0 {
		s.Fatalf("%s: status %d: %s", line, p.status(), &p.stderr)
	}
	return p
}

// A result has the keys of every command's JSON lines.
type result struct {
	Steps, Samples, Epochs, Version, Queries, Class, Response, Ranks, Bytes int
	Problems, Replayed                                                      int
	Key, Member                                                             string
	Fields                                                                  map[string]int
	Accuracy, Loss, Us                                                      float64
	Promoted, Live, Correct                                                 bool
	Label                                                                   any
	URL, File                                                               string
	Scores                                                                  []float64
	Config                                                                  map[string]float64
	Rate                                                                    float64 `json:"images_per_s"`
	Comparison                                                              struct {
		Samples          int
		PreviousAccuracy float64 `json:"previous_accuracy"`
	}
	Top []struct {
		Class       int
		Probability float64
	}
}

func (p *process) lines() (all []result) {
	for line := range strings.Lines(p.stdout.String()) {
		var r result
		OK(json.Unmarshal([]byte(line), &r))
		all = append(all, r)
	}
	return all
}

func (s *shell) result(line string) result {
	s.Helper()
	all := s.run(line + " --json").lines()
	return all[len(all)-1]
}

// fails checks that a command exits with a status and one line, which holds want.
func (s *shell) fails(line string, status int, want string) {
	s.Helper()
	p := s.start(line)
	if p.status() != status || !strings.Contains(p.stderr.String(), want) || strings.Count(p.stderr.String(), "\n") != 1 || p.stdout.String() != "" {
		s.Errorf("%s: got status %d and %q%q, want %d and one line with %q", line, p.status(), &p.stdout, &p.stderr, status, want)
	}
}

// listening waits for the first line of a command that goes on serving.
func (s *shell) listening(line string) (*process, result) {
	p := s.start(line + " --addr 127.0.0.1:0 --json")
	for deadline := time.Now().Add(4 * time.Minute); !strings.HasSuffix(p.stdout.String(), "\n"); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) || strings.Contains(p.stderr.String(), "gaggle:") {
			s.Fatalf("%s is not serving: %s", line, &p.stderr)
		}
	}
	return p, p.lines()[0]
}
