package proc

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// TestMain lets this program be the owner of a guard, or its watchdog. The owner's arguments are a kind and a script.
func TestMain(m *testing.M) {
	if os.Getenv(watchdogVariable) != "" {
		Supervise()
	}
	if len(os.Args) != 4 || os.Args[1] != "own" {
		os.Exit(m.Run())
	}
	command := func() *exec.Cmd {
		cmd := exec.Command("sh", "-c", os.Args[3])
		cmd.Stdout = os.Stdout
		return cmd
	}
	switch os.Args[2] {
	case "library":
		OK(Run(context.Background(), command(), "test"))
		return
	case "no shell":
		shell = "/no/such/shell"
		Supervise()
	}
	guard := Must(NewGuard(KillAtOnce))
	OK(guard.Start(command()))
	OK(guard.Start(command()))
	time.Sleep(time.Minute)
}

// Each of these starts a descendant that only one of the guard's rules finds. It says "up" once it is in that state,
// and holds standard output open while it lives.
const (
	inGroup = `(env -i sh -c 'trap "" TERM; echo up; exec sleep 100' &); `
	marked  = `(setsid sh -c 'echo up; exec sleep 100' &); `
	child   = `setsid env -i sh -c 'sleep 100 & echo up; wait' & `
)

// An output is a pipe that all the processes of a test inherit.
type output struct {
	r, w  *os.File
	lines *bufio.Reader
}

func newOutput(t *testing.T) *output {
	r, w, err := os.Pipe()
	OK(err)
	t.Cleanup(func() { r.Close() })
	OK(r.SetReadDeadline(time.Now().Add(time.Minute)))
	return &output{r, w, bufio.NewReader(r)}
}

func (o *output) awaitLines(n int) {
	for range n {
		Must(o.lines.ReadString('\n'))
	}
}

// rest returns what else is written, and checks that every process has gone.
func (o *output) rest(t *testing.T) string {
	t.Helper()
	OK(o.w.Close())
	rest, err := io.ReadAll(o.lines)
	if err != nil {
		t.Errorf("a process is still running: %v", err)
	}
	return string(rest)
}

func TestNothingOutlivesAKilledOwner(t *testing.T) {
	const script = `trap 'echo terminated; exit' TERM; ` + inGroup + marked + child + `echo up; wait`
	for _, c := range []struct {
		kind     string
		commands int
		want     string
	}{{"library", 1, "terminated\n"}, {"launcher", 2, ""}, {"no shell", 2, ""}} {
		t.Run(c.kind, func(t *testing.T) {
			bystander := exec.CommandContext(t.Context(), "sleep", "100")
			OK(bystander.Start())
			out := newOutput(t)
			owner := exec.CommandContext(t.Context(), os.Args[0], "own", c.kind, script)
			owner.Stdout, owner.Stderr, owner.SysProcAttr = out.w, os.Stderr, ownGroup()
			OK(owner.Start())
			out.awaitLines(4 * c.commands)

			signalGroup(owner.Process.Pid, syscall.SIGKILL)
			WantError(t, owner.Wait(), "killed")
			if got := out.rest(t); got != c.want {
				t.Errorf("the commands said %q, want %q", got, c.want)
			}
			OK(bystander.Process.Signal(syscall.SIGTERM))
			WantError(t, bystander.Wait(), "terminated")
		})
	}
}

func TestNothingOutlivesACommand(t *testing.T) {
	out := newOutput(t)
	cmd := exec.Command("sh", "-c", inGroup+marked+`read _; exit 3`)
	cmd.Stdout = out.w
	stdin := Must(cmd.StdinPipe())
	ended := make(chan error)
	go func() { ended <- Run(t.Context(), cmd, "test") }()
	out.awaitLines(2)
	OK(stdin.Close())
	WantError(t, <-ended, "exit status 3")
	out.rest(t)
}

func TestACancelledCommandIsTerminatedAndThenKilled(t *testing.T) {
	defer func(grace time.Duration) { Grace = grace }(Grace)
	for _, c := range []struct {
		script, want string
		grace        time.Duration
	}{
		{`trap 'exit 0' TERM; ` + inGroup + marked, "canceled", time.Minute},
		{`trap '' TERM; ` + marked + child, "killed", 50 * time.Millisecond},
	} {
		Grace = c.grace
		out := newOutput(t)
		cmd := exec.Command("sh", "-c", c.script+`sleep 100 & echo up; wait`)
		cmd.Stdout = out.w
		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error)
		go func() { ended <- Run(ctx, cmd, "test") }()
		out.awaitLines(3)
		cancel()
		WantError(t, <-ended, c.want)
		out.rest(t)
	}
}

func TestAnEmptyGroupIsForgotten(t *testing.T) {
	var told strings.Builder
	guard := &Guard{tag: "test", watchdog: &watchdog{stdin: &told}}
	cmd := exec.Command("true")
	OK(guard.Start(cmd))
	OK(cmd.Wait())
	guard.Prune()
	if len(guard.groups) > 0 || !strings.HasSuffix(told.String(), "\n\n") {
		t.Errorf("the guard has the groups %v, and told its watchdog %q", guard.groups, &told)
	}
}

func TestALibraryNeedsAShell(t *testing.T) {
	defer func(path string) { shell = path }(shell)
	shell = "/no/such/shell"
	if err := Run(t.Context(), exec.Command("true"), "test"); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}
