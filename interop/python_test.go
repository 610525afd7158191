package interop

import (
	"context"
	"encoding/json"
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
func rankScript(t *testing.T, name string, args ...string) []string {
	t.Helper()
	return append(withPackage(t, "torch", Must(filepath.Abs(filepath.Join("testdata", "python", name)))), args...)
}

func TestATorchProgramPrintsWhatItDoesOnGloo(t *testing.T) {
	for _, size := range []int{2, 4} {
		lines := func(backend string) []string {
			out := output(t, offline(t, nil, rankScript(t, "jobs.py", backend, strconv.Itoa(size))...))
			return slices.DeleteFunc(slices.Sorted(strings.Lines(string(out))), func(line string) bool { return !strings.Contains(line, "tensor") })
		}
		if got, want := lines("gaggle"), lines("gloo"); !slices.Equal(got, want) || len(want) != 2*size {
			t.Errorf("%d ranks printed %q, and on Gloo %q", size, got, want)
		}
	}
}

func TestRayTasksMeetTwiceInOneFolder(t *testing.T) {
	out := output(t, offline(t, nil, withPackage(t, "ray", "testdata/python/ray_tasks.py", t.TempDir())...))
	const first, second = "[0.0, 3.0, 6.0, 9.0, 12.0, 15.0]", "[0.0, 30.0, 60.0, 90.0, 120.0, 150.0]"
	if want := "[[" + first + ", " + first + "], [" + second + ", " + second + "]]"; !strings.Contains(string(out), want) {
		t.Errorf("got %s, want %s", out, want)
	}
}

func TestEachTorchCallGivesGloosResult(t *testing.T) {
	output(t, offline(t, nil, rankScript(t, "operations.py", t.TempDir())...))
}

func TestDDPReachesGloosWeights(t *testing.T) {
	torchrun := withPackage(t, "torch", "-m", "torch.distributed.run", "--nproc-per-node", "2", "testdata/python/ddp.py")
	lines := strings.Split(strings.TrimSpace(string(output(t, offline(t, nil, torchrun...)))), "\n")
	var worst float64
	OK(json.Unmarshal([]byte(lines[len(lines)-1]), &worst))
	if t.Logf("the weights differ by %g", worst); worst > 1e-5 {
		t.Fail()
	}
}

func TestTorchRanksOnTwoHosts(t *testing.T) {
	wantRanks(t, 4, output(t, offline(t, nil, append([]string{"testdata/two-hosts"}, rankScript(t, "hosts.py")...)...)))
}

func TestEachNumPyCall(t *testing.T) {
	script := rankScript(t, "arrays.py", t.TempDir())
	wantRanks(t, 1, output(t, bounded(t, script[0], script[1:]...)))
	wantRanks(t, 4, output(t, bounded(t, gaggle(), append([]string{"run", "-n", "4", "--"}, script...)...)))
}

func TestPythonJoinsThroughEachStore(t *testing.T) {
	const withRedis = `redis-server --bind 127.0.0.1 --save "" >/dev/null & trap "kill $!" EXIT
		for _ in $(seq 100); do redis-cli ping >/dev/null 2>&1 && break; sleep 0.1; done; "$@"`
	output(t, offline(t, []string{"redis-server"}, append([]string{"bash", "-c", withRedis, "bash"}, rankScript(t, "stores.py", t.TempDir())...)...))
}

func TestPythonAndGoRanksShareAGroup(t *testing.T) {
	const either = `if ((RANK % 2)); then exec "$0" rank check; else exec "$@"; fi`
	args := append([]string{"run", "-n", "4", "--", "bash", "-c", either, self}, rankScript(t, "mixed.py")...)
	wantRanks(t, 4, output(t, bounded(t, gaggle(), args...)))
}

func TestPythonFailuresAreExceptions(t *testing.T) {
	output(t, offline(t, nil, rankScript(t, "failures.py", t.TempDir())...))
}
