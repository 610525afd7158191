package interop

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// A place is where trials run.
type place struct {
	on    string   // the value of --on
	idle  string   // a shell command that succeeds if no job is left
	env   []string // for the cluster and its clients
	enter []string // begins a command that can reach the cluster
}

// start runs a cluster until the test ends, since one takes longer to start than to use. The variable leads to it.
func (p *place) start(t *testing.T, tools []string, variable string) {
	t.Helper()
	args := offline(t, append(tools, "nsenter"), peers.Script("with-"+p.on), "sh", "-c", "echo $$ $"+variable+"; cat").Args
	cmd := exec.Command(args[0], args[1:]...) // it ends with its input, even if this process dies
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = append(os.Environ(), p.env...), &stderr
	in, out := Must(cmd.StdinPipe()), Must(cmd.StdoutPipe())
	OK(cmd.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	if err == io.EOF {
		err = cmd.Wait()
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	t.Cleanup(func() { _, _ = in.Close(), cmd.Wait() })
	pid, value, _ := strings.Cut(strings.TrimSpace(line), " ")
	p.env, p.enter = append(p.env, variable+"="+value), []string{"nsenter", "--target", pid, "--net", "--mount"}
}

// run runs shell commands in dir, with a function tune that uses the place, and checks that they leave no job.
func (p *place) run(t *testing.T, dir, text string, env ...string) string {
	t.Helper()
	args := append(slices.Clone(p.enter), "bash", "-ec", `cd "$0"
		tune() { "$GAGGLE" tune --on "$ON" "$@"; }
		idle() { `+p.idle+` || { echo a job is left >&2; false; }; }
		`+text+"\nidle", dir)
	cmd := bounded(t, args[0], args[1:]...)
	cmd.Env = slices.Concat(cmd.Env, p.env, env, []string{"GAGGLE=" + gaggle(), "ON=" + p.on})
	return string(output(t, cmd))
}

func readText(path ...string) string { return string(Must(os.ReadFile(filepath.Join(path...)))) }

// states returns how each trial of the search in dir ended.
func states(dir string) (all []string) {
	rows := Must(csv.NewReader(strings.NewReader(readText(dir, "search", "results.csv"))).ReadAll())
	for _, row := range rows[1:] {
		all = append(all, row[slices.Index(rows[0], "state")])
	}
	return all
}
