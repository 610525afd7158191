//go:build unix

package proc

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func signalGroup(leader *os.Process, s syscall.Signal) { _ = syscall.Kill(-leader.Pid, s) } // it may have ended

// A watchdog is a shell that waits on a pipe, which closes if this process dies. It needs no help from the program's main.
type watchdog struct {
	*exec.Cmd
	pipe io.Writer
}

// The first signal lets a launcher such as srun cancel its job.
const watchdogScript = `read group; read _
[ -n "$group" ] && kill -TERM "-$group" && for _ in 1 2 3 4 5 6 7 8 9 10; do sleep 0.2; kill -0 "-$group" || break; done
[ -n "$group" ] && kill -KILL "-$group"
for file in $(grep -lzxF "$1" /proc/[0-9]*/environ); do file=${file#/proc/}; kill -KILL "${file%/*}"; done`

func startWatchdog(marker string) (w watchdog, err error) {
	w.Cmd = exec.Command("/bin/sh", "-c", watchdogScript, "gaggle-watchdog", marker)
	w.SysProcAttr, w.Env = ownGroup(), []string{"PATH=" + os.Getenv("PATH") + ":/usr/bin:/bin"}
	if w.pipe, err = w.StdinPipe(); err == nil {
		err = w.Start()
	}
	return w, err
}

func (w watchdog) watch(group int) { _, _ = fmt.Fprintln(w.pipe, group) } // the command can go on without it

func (w watchdog) dismiss() { _, _ = w.Process.Kill(), w.Wait() }
