package proc

import (
	"bufio"
	_ "embed"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
)

//go:embed watchdog.sh
var watchdogScript string

// shell runs the script. It is a variable so that tests can do without one.
var shell = "/bin/sh"

const (
	// watchdogName is what lists of processes call a watchdog.
	watchdogName = "gaggle-watchdog"
	// watchdogVariable tells Supervise that this process is a watchdog, and holds the tag of its guard.
	watchdogVariable = "GAGGLE_WATCHDOG"
)

// supervised is whether this program has called Supervise, and so can stand in for the shell.
var supervised bool

// A watchdog is a process that ends a guard's commands when its standard input closes, as it does if this process
// dies. Each line on that input lists the guard's process groups, and replaces the line before.
// A nil watchdog does nothing.
type watchdog struct {
	cmd   *exec.Cmd
	stdin io.Writer
}

// startWatchdog starts the watchdog of the guard with a tag. It returns nil on Windows, unless the program is
// supervised.
func startWatchdog(tag string, policy Policy) (*watchdog, error) {
	var cmd *exec.Cmd
	_, err := exec.LookPath(shell)
	switch {
	case err == nil:
		// The script travels in the environment, to keep it out of lists of processes.
		cmd = exec.Command(shell, "-c", `eval "$script"`, watchdogName, marker(tag), string(policy))
		cmd.Env = []string{"script=" + watchdogScript, "PATH=" + os.Getenv("PATH") + ":/usr/bin:/bin"}
	case supervised:
		self, err := executable()
		if err != nil {
			return nil, err
		}
		cmd = exec.Command(self)
		cmd.Args[0] = watchdogName
		cmd.Env = append(os.Environ(), watchdogVariable+"="+tag)
	case runtime.GOOS == "windows":
		return nil, nil
	default:
		return nil, err
	}

	cmd.SysProcAttr = ownGroup() // so that it survives a kill of this process's group
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &watchdog{cmd: cmd, stdin: stdin}, nil
}

// setGroups tells the watchdog which process groups to end.
func (w *watchdog) setGroups(groups []int) {
	if w == nil {
		return
	}
	words := make([]string, len(groups))
	for i, group := range groups {
		words[i] = strconv.Itoa(group)
	}
	_, _ = io.WriteString(w.stdin, strings.Join(words, " ")+"\n") // the commands can go on without a watchdog
}

// stop ends the watchdog without its doing anything.
func (w *watchdog) stop() {
	if w == nil {
		return
	}
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
}

// Supervise lets a program be its own watchdog on a host that has no shell. It must be called first in main.
// It returns at once, except in such a watchdog, which kills at once whatever the [Policy].
func Supervise() {
	tag := os.Getenv(watchdogVariable)
	if tag == "" {
		supervised = true
		return
	}
	signal.Ignore() // a batch system may signal every process of a job

	var last string
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		last = lines.Text()
	}
	g := &Guard{tag: tag}
	for word := range strings.FieldsSeq(last) {
		// To kill, the groups 0 and 1 mean this process's group and every process.
		if group, err := strconv.Atoi(word); err == nil && group > 1 {
			g.groups = append(g.groups, group)
		}
	}
	g.Close()
	os.Exit(0)
}
