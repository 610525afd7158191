package interop

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/dist/store/redis"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

// script runs shell commands offline, with this binary as $0.
func script(t *testing.T, tools []string, text string, args ...string) []byte {
	t.Helper()
	return output(t, offline(t, tools, append([]string{"bash", "-ec", text, self}, args...)...))
}

func TestTorchrun(t *testing.T) {
	cmd, err := peers.Python(t.Context(), "torch")
	need(t, err)
	const torchrun = `"$1" -m torch.distributed.run --no-python `
	for name, c := range map[string]struct {
		ranks int
		text  string
	}{
		"static":     {3, torchrun + `--nproc-per-node 3 "$0" rank check`},
		"restarting": {2, torchrun + `--standalone --local-addr 127.0.0.1 --nproc-per-node 2 --max-restarts 1 "$0" rank fail-once`},
		"two agents": {4, `for node in 0 1; do ` + torchrun + `--nnodes 2 --node-rank $node --nproc-per-node 2 "$0" rank check & done; wait`},
	} {
		t.Run(name, func(t *testing.T) { wantRanks(t, c.ranks, script(t, nil, c.text, cmd.Path)) })
	}
}

func TestMpirun(t *testing.T) {
	cmd, err := peers.Mpirun(t.Context(), 3, self, "rank", "check")
	need(t, err)
	// Neither of two jobs at once is given an address, and they must not meet each other.
	dir := t.TempDir()
	first, second, _ := strings.Cut(string(script(t, nil,
		`cd "$1"; shift; mkdir a b; TMPDIR=$PWD/a "$@" >first & TMPDIR=$PWD/b "$@" >second; wait; cat first; echo ---; cat second`,
		append([]string{dir}, cmd.Args...)...)), "---")
	wantRanks(t, 3, []byte(first))
	wantRanks(t, 3, []byte(second))
}

func TestSlurm(t *testing.T) {
	dir := t.TempDir()
	out := script(t, []string{"slurmctld", "munged"}, `cd "$2"; "$1" bash -ec '
		srun -N2 -n4 "$0" rank check; echo ---
		srun -N1 -n2 "$0" rank check; echo ---
		printf "#!/bin/sh\n\"$0\" rank check; echo ---; srun \"$0\" rank check\n" | sbatch --quiet --wait -N2 -n3 -o batch
		cat batch' "$0"`, peers.Script("with-slurm"), dir)
	jobs := strings.Split(string(out), "---")
	if len(jobs) != 4 {
		t.Fatalf("got %s", out)
	}
	for i, ranks := range []int{4, 2, 1, 3} { // a batch script is alone, and its step is not
		wantRanks(t, ranks, []byte(jobs[i]))
	}
}

func TestAnIndexedJobsVariables(t *testing.T) {
	wantRanks(t, 3, script(t, nil, `export WORLD_SIZE=3 MASTER_ADDR=127.0.0.2 MASTER_PORT=29500
		for i in 2 1 0; do JOB_COMPLETION_INDEX=$i "$0" rank check & done; wait`))
	cmd := bounded(t, self, "rank", "check")
	cmd.Env = append(cmd.Env, "JOB_COMPLETION_INDEX=1")
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), "set WORLD_SIZE") {
		t.Errorf("with no size, got %v and %s", err, out)
	}
}

func TestManyRanks(t *testing.T) {
	wantRanks(t, 128, script(t, nil, `GAGGLE_TIMEOUT=170s "$1" run -n 128 -- "$0" rank check`, gaggle()))
}

func TestOneHostWithAFullSharedMemoryFolder(t *testing.T) {
	wantRanks(t, 4, script(t, nil, `unshare --mount bash -ec '
		mount -t tmpfs -o size=4k none /dev/shm; head -c 4096 /dev/zero >/dev/shm/full
		"$1" run -n 4 -- "$0" rank contained' "$0" "$1"`, gaggle()))
}

func TestRedis(t *testing.T) {
	need(t, Err(exec.LookPath("redis-server")))
	free := Must(net.Listen("tcp", "127.0.0.1:0"))
	address, port := free.Addr().String(), fmt.Sprint(free.Addr().(*net.TCPAddr).Port)
	OK(free.Close())
	WantError(t, Err(redis.Dial(t.Context(), address)), address, "refused")

	dir := t.TempDir()
	server := bounded(t, "redis-server", "--bind", "127.0.0.1", "--port", port, "--requirepass", "secret", "--save", "", "--logfile", filepath.Join(dir, "log"))
	OK(server.Start())
	t.Cleanup(func() { _ = server.Process.Kill(); _ = server.Wait() })
	Eventually(t, "Redis to ask for a password", func() bool {
		return strings.Contains(fmt.Sprint(Err(redis.Dial(t.Context(), address))), "NOAUTH")
	})
	for _, ranks := range []int{4, 2} { // the second job finds the first one's key
		cmd := bounded(t, "bash", "-c", `for ((i = WORLD_SIZE - 1; i >= 0; i--)); do RANK=$i "$0" rank check & sleep 0.05; done; wait`, self)
		cmd.Env = append(cmd.Env, fmt.Sprint("WORLD_SIZE=", ranks), "REDIS=redis://:secret@"+address+"/1")
		wantRanks(t, ranks, output(t, cmd))
	}
}
