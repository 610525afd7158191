package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

var scratch string

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "rank" {
		if err := rankMain(context.Background(), os.Args[2]); err != nil {
			log.Fatal(err)
		}
		return
	}
	scratch = Must(os.MkdirTemp("", "gaggle-interop-"))
	defer os.RemoveAll(scratch)
	m.Run()
}

// builtVariable hands the command's path to a test that runs again in a process of its own.
const builtVariable = "INTEROP_GAGGLE"

var gaggle = sync.OnceValue(func() string {
	if path := os.Getenv(builtVariable); path != "" {
		return path
	}
	return Must(peers.BuildGaggle(scratch))
})

// need skips a test whose peer is missing, unless this is CI.
func need(t *testing.T, missing error) {
	t.Helper()
	if missing != nil && os.Getenv("CI") != "" {
		t.Fatal(missing)
	} else if missing != nil {
		t.Skip(missing)
	}
}

// offline returns a command that runs on a network of its own, so that its ports are free. Tools must be installed.
func offline(t *testing.T, tools []string, args ...string) *exec.Cmd {
	t.Helper()
	if os.Geteuid() != 0 {
		need(t, errors.New("a network namespace needs root"))
	}
	for _, tool := range append(tools, "ip", "unshare") {
		need(t, Err(exec.LookPath(tool)))
	}
	return bounded(t, peers.Script("offline"), args...)
}

// bounded returns a command that cannot hang the test.
func bounded(t *testing.T, name string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), "GAGGLE_TIMEOUT=1m"), 10*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	return cmd
}

func output(t *testing.T, cmd *exec.Cmd) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &stderr)
	}
	return out
}

// python runs a script from testdata with input as JSON, and decodes its last line into result, if that is not nil.
func python(t *testing.T, env, script string, input, result any, args ...string) {
	t.Helper()
	cmd, err := peers.Python(t.Context(), env, append([]string{filepath.Join("testdata", script)}, args...)...)
	need(t, err)
	cmd.Stdin = bytes.NewReader(Must(json.Marshal(input)))
	if out := bytes.TrimSpace(output(t, cmd)); result != nil {
		OK(json.Unmarshal(out[bytes.LastIndexByte(out, '\n')+1:], result))
	}
}
