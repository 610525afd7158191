package main

import (
	"os/exec"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func TestTuneNamesTheFlagsThatAreMissing(t *testing.T) {
	s := newShell(t)
	WriteFile(s.path("space.yaml"), []byte("x: [1, 2]"))
	s.fails("tune --space space.yaml --metric loss -- echo {x}", 2, `"echo" needs --mode, --out (`)
}

func TestTuneRefusesAQuotedCommand(t *testing.T) {
	s := newShell(t)
	WriteFile(s.path("space.yaml"), []byte("x: [1, 2]"))
	args := append(strings.Fields("tune --space space.yaml --metric loss --mode min --out search --"), "echo {x}")
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), `take the quotes off "echo {x}"`) {
		t.Errorf("got %v and %q", cmd.ProcessState, out)
	}
}
