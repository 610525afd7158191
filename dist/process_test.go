//go:build unix

package dist

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// TestMain makes this program a rank when it is given a part to play.
func TestMain(m *testing.M) {
	part := os.Getenv("DIST_TEST_PART")
	if part == "" {
		os.Exit(m.Run())
	}
	if err := play(context.Background(), part); err != nil {
		fmt.Println(err)
	}
}

func play(ctx context.Context, part string) error {
	g, err := Join(ctx, Config{})
	if err != nil {
		return err
	}
	for range 4 {
		if err := checkSum(ctx, g, 100_000); err != nil {
			return err
		}
	}
	fmt.Println("ready")
	switch {
	case part == "vanish": // without closing
		return nil
	case part == "freeze" && g.Rank() == 2:
		if err := syscall.Kill(os.Getpid(), syscall.SIGSTOP); err != nil {
			return err
		}
		time.Sleep(patience)
	case part == "idle" && g.Rank() == 0:
		time.Sleep(time.Second)
		return g.Barrier(ctx)
	case part == "idle":
		before := cpuTime()
		err = g.Barrier(ctx)
		if used := cpuTime() - before; used > 100*time.Millisecond {
			err = fmt.Errorf("used %v of CPU", used)
		}
		return err
	}
	for err == nil {
		err = checkSum(ctx, g, 100_000)
	}
	return err
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

type process struct {
	*exec.Cmd
	t      *testing.T
	out    *bufio.Reader
	stderr *strings.Builder
}

// lastWords waits for the process to end, and returns what it printed as an error. A crash fails the test.
func (p process) lastWords() error {
	words, err := io.ReadAll(p.out)
	if err := errors.Join(err, p.Wait()); err != nil || p.stderr.Len() > 0 {
		p.t.Errorf("a rank ended with error %v, and wrote:\n%s", err, p.stderr)
	}
	if len(words) > 0 {
		return errors.New(string(words))
	}
	return nil
}

// eachJob starts processes over each transport, and calls test once all have run four collectives.
func eachJob(t *testing.T, size int, env string, test func(*testing.T, []process)) {
	t.Parallel()
	for _, transport := range []string{"auto", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			env := fmt.Sprint("GAGGLE_TIMEOUT=1m GORACE=atexit_sleep_ms=0 TORCHELASTIC_USE_AGENT_STORE=True ", masterVariables(listen(t)),
				" GAGGLE_TRANSPORT=", transport, " WORLD_SIZE=", size, " ", env)
			var ranks []process
			for rank := range size {
				cmd := exec.CommandContext(t.Context(), os.Args[0])
				stderr := new(strings.Builder)
				cmd.Env, cmd.Stderr = strings.Fields(fmt.Sprint(env, " RANK=", rank)), stderr
				cmd.Env = append(cmd.Env, "GOCOVERDIR="+t.TempDir()) // or a build with coverage warns
				out, err := cmd.StdoutPipe()
				succeed(t, err, cmd.Start())
				t.Cleanup(func() { _ = cmd.Wait() })
				ranks = append(ranks, process{cmd, t, bufio.NewReader(out), stderr})
			}
			for _, p := range ranks {
				if line, err := p.out.ReadString('\n'); line != "ready\n" {
					t.Fatalf("a rank said %q: %v", line, errors.Join(err, p.lastWords()))
				}
			}
			test(t, ranks)
		})
	}
}

func TestKilledRankIsNamed(t *testing.T) {
	eachJob(t, 4, "DIST_TEST_PART=loop", func(t *testing.T, ranks []process) {
		if maps, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", ranks[2].Process.Pid)); err == nil {
			shares, want := strings.Contains(string(maps), "memfd:gaggle"), strings.HasSuffix(t.Name(), "auto")
			if shares != want || strings.Contains(string(maps), "/dev/shm") {
				t.Errorf("want unnamed shared memory to be %v in\n%s", want, maps)
			}
		}
		succeed(t, ranks[2].Process.Kill())
		allMention(t, []error{ranks[0].lastWords(), ranks[1].lastWords(), ranks[3].lastWords()}, "dist: rank 2 died")
	})
}

func TestFrozenRankIsNamed(t *testing.T) {
	eachJob(t, 4, "DIST_TEST_PART=freeze GAGGLE_TIMEOUT=3s", func(t *testing.T, ranks []process) {
		allMention(t, []error{ranks[0].lastWords(), ranks[1].lastWords(), ranks[3].lastWords()},
			"dist: rank 2 stopped responding", "AllReduce(int32[100000], sum) #5")
	})
}

func TestRanksMayExitWithoutClosing(t *testing.T) {
	eachJob(t, 3, "DIST_TEST_PART=vanish", func(t *testing.T, ranks []process) {
		succeed(t, ranks[0].lastWords(), ranks[1].lastWords(), ranks[2].lastWords())
	})
}

func TestIdleRankSleeps(t *testing.T) {
	eachJob(t, 2, "DIST_TEST_PART=idle", func(t *testing.T, ranks []process) {
		succeed(t, ranks[0].lastWords(), ranks[1].lastWords())
	})
}
