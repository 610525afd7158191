//go:build unix

package launch

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/dist"
)

// TestMain lets this program be a launcher or a rank.
func TestMain(m *testing.M) {
	settleTime, killTime = 200*time.Millisecond, 200*time.Millisecond
	ctx := context.Background()
	var err error
	switch {
	case len(os.Args) == 3 && os.Args[1] == "launch":
		err = Run(ctx, Config{Ranks: 2, Restarts: 1, Command: shell(os.Args[2]), Stdout: os.Stdout})
	case len(os.Args) == 2 && os.Args[1] == "sum":
		err = sum(ctx)
	default:
		if err = os.Setenv("GORACE", "atexit_sleep_ms=0"); err == nil {
			os.Exit(m.Run())
		}
	}
	if failure := (*Failure)(nil); errors.As(err, &failure) {
		os.Exit(failure.ExitCode())
	} else if err != nil {
		panic(err)
	}
}

func sum(ctx context.Context) error {
	g, err := dist.Join(ctx, dist.Config{})
	if err != nil {
		return err
	}
	x := []int32{int32(g.Rank())}
	err = dist.AllReduce(ctx, g, x, dist.Sum)
	fmt.Println(g.Rank(), x)
	return errors.Join(err, g.Close())
}

func shell(script string) []string { return []string{"sh", "-c", script} }

// run returns the job's lines in sorted order. In a script, $DIR is a folder that the ranks share.
func run(t *testing.T, c Config) (stdout, stderr []string, err error) {
	t.Setenv("DIR", t.TempDir())
	var out, errOut bytes.Buffer
	c.Stdout, c.Stderr = &out, &errOut
	err = Run(t.Context(), c)
	return slices.Sorted(strings.Lines(out.String())), slices.Sorted(strings.Lines(errOut.String())), err
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if strings.Join(got, "") != strings.Join(want, "\n")+"\n" {
		t.Errorf("got lines %.100q, want %.100q", got, want)
	}
}

func wantFailure(t *testing.T, err error, status int, message string) {
	t.Helper()
	if f := (*Failure)(nil); !errors.As(err, &f) || f.ExitCode() != status || f.Error() != message {
		t.Errorf("got %v, want %q with status %d", err, message, status)
	}
}

func TestRanksMeet(t *testing.T) {
	stdout, stderr, err := run(t, Config{Ranks: 3, Command: []string{os.Args[0], "sum"}})
	if err != nil {
		t.Fatal(err, stderr)
	}
	wantLines(t, stdout, "0 [3]", "1 [3]", "2 [3]")
}

func TestRanksHaveTorchrunsVariables(t *testing.T) {
	stdout, _, _ := run(t, Config{Ranks: 2, Restarts: 1, Command: shell(`echo $TORCHELASTIC_RUN_ID >>$DIR/ids
		[ $TORCHELASTIC_RESTART_COUNT = 1 ] || exit 1
		echo $ROLE_NAME $ROLE_RANK $ROLE_WORLD_SIZE $GROUP_RANK $GROUP_WORLD_SIZE $(sort -u $DIR/ids | wc -w)`)})
	wantLines(t, stdout, "default 0 2 0 1 1", "default 1 2 0 1 1") // one id, which outlasts the restart
}

func TestLinesStayWhole(t *testing.T) {
	stdout, stderr, err := run(t, Config{Ranks: 2, Command: shell(`printf $RANK; sleep 0.05; printf '%0100000d\n' 0; printf note >&2`)})
	if err != nil {
		t.Fatal(err)
	}
	zeros := strings.Repeat("0", 100_000)
	wantLines(t, stdout, "0"+zeros, "1"+zeros)
	wantLines(t, stderr, "[rank 0] note", "[rank 1] note")
}

func TestCoresAreShared(t *testing.T) {
	t.Setenv("GOMAXPROCS", "")
	t.Setenv("OMP_NUM_THREADS", "77")
	stdout, _, _ := run(t, Config{Ranks: 2, Command: shell(`echo $GOMAXPROCS $OMP_NUM_THREADS`)})
	want := fmt.Sprint(max(runtime.GOMAXPROCS(0)/2, 1), 77)
	wantLines(t, stdout, want, want)
}

func TestBadConfig(t *testing.T) {
	for want, c := range map[string]Config{
		"at least 1 rank":     {Command: shell("")},
		"restarts":            {Ranks: 1, Restarts: -1, Command: shell("")},
		"no command":          {Ranks: 1},
		"cannot start rank 0": {Ranks: 2, Restarts: 3, Command: []string{"./no such program"}},
	} {
		if err := Run(t.Context(), c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRestarts(t *testing.T) {
	c := Config{Ranks: 1, Restarts: 1, Command: shell(`n=$TORCHELASTIC_RESTART_COUNT; echo $n; [ $n = 2 ] || kill -9 $$`)}
	_, _, err := run(t, c)
	wantFailure(t, err, 137, "rank 0 died of signal 9 (killed)")
	c.Restarts = 5
	stdout, _, err := run(t, c)
	if wantLines(t, stdout, "0", "1", "2"); err != nil {
		t.Error(err)
	}
}

func TestSavedRanksAreAwaitedAndNotRestarted(t *testing.T) {
	stdout, _, err := run(t, Config{Ranks: 2, Restarts: 2, Command: shell(`[ $RANK = 0 ] || sleep 0.7; echo saved; exit 75`)})
	wantLines(t, stdout, "saved", "saved")
	if f := (*Failure)(nil); !errors.As(err, &f) || f.ExitCode() != 75 {
		t.Errorf("got %v", err)
	}
}

func TestCancelTerminates(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := Run(ctx, Config{Ranks: 2, Restarts: 1, Command: []string{"sleep", "60"}}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

// lifeline makes a pipe that children hold with `>$DIR/life`, and returns a check that all are gone.
func lifeline(t *testing.T, dir string) (allGone func()) {
	if err := syscall.Mkfifo(dir+"/life", 0o600); err != nil {
		t.Fatal(err)
	}
	fd, err := syscall.Open(dir+"/life", syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	return func() {
		defer func() { _ = syscall.Close(fd) }()
		for range 2000 {
			if _, err := syscall.Read(fd, make([]byte, 1)); err == nil {
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
		t.Error("a process of the job is still running")
	}
}

// children starts one in the rank's group and, where the launcher can find them, some outside.
func children() string {
	script := `exec 3>"$DIR/life"; sleep 40 & `
	if runtime.GOOS == "linux" {
		script += `setsid sleep 40 & setsid env -i sleep 40 & `
	}
	return script
}

func TestFailureEndsEverything(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("DIR", dir)
	defer lifeline(t, dir)()
	err := Run(t.Context(), Config{Ranks: 2, Command: shell(`
		if [ $RANK = 0 ]; then trap '' TERM; ` + children() + `touch "$DIR/up"; wait; fi
		until [ -e "$DIR/up" ]; do sleep 0.01; done
		echo working >&2; echo out of cheese >&2; exit 3`)})
	wantFailure(t, err, 3, "rank 1 exited with status 3: out of cheese")
}

func TestDaemonsAreReapedAndEnded(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lets the launcher adopt them")
	}
	bystander := exec.Command("sleep", "40")
	bystander.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := bystander.Start(); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	t.Setenv("DIR", dir)
	defer lifeline(t, dir)()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if err := Run(ctx, Config{Ranks: 1, Command: shell(`
		exec 3>"$DIR/life"
		(setsid env -i sh -c ': >"$0"; exec sleep 40' "$DIR/up" &)
		brief=$(sleep 0.05 & echo $!)
		until [ -e "$DIR/up" ] && [ ! -e /proc/$brief ]; do sleep 0.01; done`)}); err != nil {
		t.Error(err)
	}
	_ = bystander.Process.Signal(syscall.SIGTERM)
	if err := bystander.Wait(); err == nil || err.Error() != "signal: terminated" {
		t.Errorf("a child from before the job ended with %v", err)
	}
}

func TestBlamedRankHasTimeToSayWhy(t *testing.T) {
	_, _, err := run(t, Config{Ranks: 3, Command: shell(`
		case $RANK in
		0) echo dist: rank 1 closed the group >&2; exit 1;;
		1) sleep 1; echo out of cheese >&2; exit 3;;
		2) sleep 40;;
		esac`)})
	wantFailure(t, err, 3, "rank 1 exited with status 3: out of cheese")
}

func TestBlamedRankIsEndedAtLast(t *testing.T) {
	defer func(d time.Duration) { blameTime = d }(blameTime)
	blameTime = 300 * time.Millisecond
	_, _, err := run(t, Config{Ranks: 2, Command: shell(`[ $RANK = 0 ] || sleep 600; echo dist: rank 1 is late >&2; exit 1`)})
	wantFailure(t, err, 1, "rank 0 exited with status 1: dist: rank 1 is late")
}

// launcher starts a job in another process, and returns once each of its two ranks has said a line.
func launcher(t *testing.T, dir, script string) (*exec.Cmd, io.Reader) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "launch", script)
	cmd.Env, cmd.Stderr = append(os.Environ(), "DIR="+dir), os.Stderr
	pipe, err := cmd.StdoutPipe()
	if err := errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	out := bufio.NewReader(pipe)
	for range 2 {
		if _, err := out.ReadString('\n'); err != nil {
			t.Fatal(err)
		}
	}
	return cmd, out
}

func TestKilledLauncherLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	defer lifeline(t, dir)()
	cmd, _ := launcher(t, dir, children()+`echo up; wait`)
	if err := cmd.Process.Kill(); err != nil || cmd.Wait() == nil {
		t.Errorf("the launcher was not killed: %v", err)
	}
}

func TestSignalIsForwarded(t *testing.T) {
	cmd, out := launcher(t, t.TempDir(), `trap 'echo saved; exit 75' TERM; echo up; for i in $(seq 400); do sleep 0.1; done`)
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	rest, _ := io.ReadAll(out)
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 75 || string(rest) != "saved\nsaved\n" {
		t.Errorf("got %q and %v", rest, err)
	}
}
