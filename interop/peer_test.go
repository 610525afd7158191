package interop

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/peers"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

var scratch string

func TestMain(m *testing.M) {
	scratch = Must(os.MkdirTemp("", "gaggle-interop-"))
	defer os.RemoveAll(scratch)
	m.Run()
}

var gaggle = sync.OnceValue(func() string { return Must(peers.BuildGaggle(scratch)) })

// need skips a test whose peer is missing, unless this is CI.
func need(t *testing.T, missing error) {
	t.Helper()
	if missing != nil && os.Getenv("CI") != "" {
		t.Fatal(missing)
	} else if missing != nil {
		t.Skip(missing)
	}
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
