package interop

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

var pythonPath = sync.OnceValue(func() string { return Must(peers.InstallPackage(context.Background(), scratch)) })

// withPackage returns the words that run Python with the package from the wheel.
func withPackage(t *testing.T, env string, args ...string) []string {
	t.Helper()
	need(t, Err(peers.Python(t.Context(), "torch")))
	cmd, err := peers.Python(t.Context(), env)
	need(t, err)
	return slices.Concat([]string{"env", pythonPath(), "PYTHONDONTWRITEBYTECODE=1"}, cmd.Args, args)
}

// rankScript returns the words that run a script from testdata/python.
func rankScript(t *testing.T, env, name string, args ...string) []string {
	t.Helper()
	return append(withPackage(t, env, Must(filepath.Abs(filepath.Join("testdata", "python", name)))), args...)
}

// The peers with the oldest PyTorch that the backend supports, and with the newest.
const oldestTorch, newestTorch = "torch-old", "torch-new"

// onBothTorches runs a test on the two at once.
func onBothTorches(t *testing.T, test func(t *testing.T, env string)) {
	for _, env := range []string{oldestTorch, newestTorch} {
		t.Run(env, func(t *testing.T) {
			t.Parallel()
			test(t, env)
		})
	}
}

func TestATorchProgramPrintsWhatItDoesOnGloo(t *testing.T) {
	onBothTorches(t, func(t *testing.T, env string) {
		size := map[string]int{oldestTorch: 4, newestTorch: 2}[env]
		lines := func(backend string) []string {
			out := output(t, offline(t, nil, rankScript(t, env, "jobs.py", backend, strconv.Itoa(size))...))
			return slices.DeleteFunc(slices.Sorted(strings.Lines(string(out))), func(line string) bool { return !strings.Contains(line, "tensor") })
		}
		if got, want := lines("gaggle"), lines("gloo"); !slices.Equal(got, want) || len(want) != 2*size {
			t.Errorf("%d ranks printed %q, and on Gloo %q", size, got, want)
		}
	})
}

func TestRayTasksMeetTwiceInOneFolder(t *testing.T) {
	out := output(t, offline(t, nil, withPackage(t, "ray", "testdata/python/ray_tasks.py", t.TempDir())...))
	const first, second = "[0.0, 3.0, 6.0, 9.0, 12.0, 15.0]", "[0.0, 30.0, 60.0, 90.0, 120.0, 150.0]"
	if want := "[[" + first + ", " + first + "], [" + second + ", " + second + "]]"; !strings.Contains(string(out), want) {
		t.Errorf("got %s, want %s", out, want)
	}
}

func TestEachTorchCallGivesGloosResult(t *testing.T) {
	onBothTorches(t, func(t *testing.T, env string) {
		output(t, offline(t, nil, rankScript(t, env, "operations.py", t.TempDir())...))
	})
}

func TestDDPAndFSDPReachTheRightWeights(t *testing.T) {
	onBothTorches(t, func(t *testing.T, env string) {
		torchrun := withPackage(t, env, "-m", "torch.distributed.run", "--nproc-per-node", "2", "testdata/python/training.py", t.TempDir())
		if env == newestTorch {
			torchrun = append(torchrun, "accelerate")
		}
		wantRanks(t, 2, output(t, offline(t, nil, torchrun...)))
	})
}

func TestTheNewestTorchTakesGaggleRunForTorchrun(t *testing.T) {
	run := append([]string{gaggle(), "run", "-n", "2", "--"}, rankScript(t, newestTorch, "launched.py")...)
	wantRanks(t, 2, output(t, offline(t, nil, run...)))
}

func TestTorchRanksOnTwoHosts(t *testing.T) {
	onBothTorches(t, func(t *testing.T, env string) {
		wantRanks(t, 4, output(t, offline(t, nil, append([]string{"testdata/two-hosts"}, rankScript(t, env, "hosts.py")...)...)))
	})
}

func TestEachNumPyCall(t *testing.T) {
	script := rankScript(t, "torch", "arrays.py", t.TempDir())
	wantRanks(t, 1, output(t, bounded(t, script[0], script[1:]...)))
	wantRanks(t, 4, output(t, bounded(t, gaggle(), append([]string{"run", "-n", "4", "--"}, script...)...)))
}

func TestPythonJoinsThroughEachStore(t *testing.T) {
	const withRedis = `redis-server --bind 127.0.0.1 --save "" >/dev/null & trap "kill $!" EXIT
		for _ in $(seq 100); do redis-cli ping >/dev/null 2>&1 && break; sleep 0.1; done; "$@"`
	output(t, offline(t, []string{"redis-server"}, append([]string{"bash", "-c", withRedis, "bash"}, rankScript(t, "torch", "stores.py", t.TempDir())...)...))
}

func TestPythonAndGoRanksShareAGroup(t *testing.T) {
	const either = `if ((RANK % 2)); then exec "$0" rank check; else exec "$@"; fi`
	args := append([]string{"run", "-n", "4", "--", "bash", "-c", either, self}, rankScript(t, "torch", "mixed.py")...)
	wantRanks(t, 4, output(t, bounded(t, gaggle(), args...)))
}

func TestPythonFailuresAreExceptions(t *testing.T) {
	onBothTorches(t, func(t *testing.T, env string) {
		output(t, offline(t, nil, rankScript(t, env, "failures.py", t.TempDir())...))
	})
}
