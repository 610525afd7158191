//go:build unix

package tune

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// fakeSlurm has two scripts, after the first of which srun runs its job. It returns their folder.
func fakeSlurm(t *testing.T, srun, scancel string) string {
	hurryClusters(t)
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	WantError(t, Err(openCluster(t, Slurm{})), "srun")
	for name, script := range map[string]string{"squeue": "", "scancel": scancel, "srun": srun + `
		until [ "$1" = /bin/sh ]; do shift; done; exec "$@"`} {
		OK(os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o777))
	}
	return dir
}

const (
	noController = `echo 'error: Unable to contact slurm controller (connect failure)' >&2; exit 1`
	failsOnce    = `[ -e "$0.up" ] || { : >"$0.up"; ` + noController + "; }\n"
)

func TestSlurmOutlastsAnOutage(t *testing.T) {
	fakeSlurm(t, failsOnce, "")
	starts := 0
	out, err := runOnCluster(t.Context(), t, Must(openCluster(t, Slurm{})), func() { starts++ }, "/bin/sh", "-c", "echo hello")
	if out != "hello\n" || err != nil || starts != 1 {
		t.Errorf("got %q and %v from %d starts", out, err, starts)
	}
}

func TestAJobThatEndsInAnOutageGivesBackItsAllocation(t *testing.T) {
	dir := fakeSlurm(t, "", failsOnce+`echo "$@" >"$0.args"`)
	Must(runOnCluster(t.Context(), t, Must(openCluster(t, Slurm{})), func() {}, "/bin/sh", "-c", ":"))
	if got := left(dir, "scancel.args"); got != "--me --name=search-1\n" {
		t.Errorf("scancel was given %q", got)
	}
}

func TestALongOutageOfSlurmIsFatal(t *testing.T) {
	fakeSlurm(t, noController, noController)
	outageLimit = 50 * time.Millisecond
	if _, err := runOnCluster(t.Context(), t, Must(openCluster(t, Slurm{})), func() {}, "true"); !isFatal(err) {
		t.Errorf("got %v", err)
	}
}

func TestSlurmIsAskedForWholeUnits(t *testing.T) {
	fakeSlurm(t, `echo "$@"`, "")
	notice := ""
	command := Command{CPUs: 1.5, GPUs: 0.5, Notice: func(text string) { notice += text }}
	s := Must(Slurm{Options: []string{"--mem=1G"}}.open(t.Context(), sessionConfig{Command: command}))
	got := Must(runOnCluster(t.Context(), t, s, func() {}, "/bin/sh", "-c", ":")) + notice
	for _, want := range []string{"--cpus-per-task=2", "--gres=gpu:1", "--mem=1G", "whole GPUs"} {
		if !strings.Contains(got, want) {
			t.Errorf("expected %q in %q", want, got)
		}
	}
}

// However a job's output arrives, only the script's line is taken out.
func FuzzSlurmStdout(f *testing.F) {
	f.Add("", "{\"score\": 1}\n", uint8(0))
	f.Add("a prolog's words\ngaggle-", slurmStarted+"8.1\n", uint8(6))
	f.Fuzz(func(t *testing.T, before, after string, size uint8) {
		if strings.Contains(before, slurmStarted) {
			t.Skip()
		}
		var out bytes.Buffer
		starts := 0
		w := &slurmStdout{job: job{stdout: &out, started: func() { starts++ }}, begun: make(chan struct{})}
		for piece := range slices.Chunk([]byte(before+slurmStarted+"7.0\n"+after), int(size)+1) {
			Must(w.Write(piece))
		}
		if out.String() != before+after || w.step != "7.0" || starts != 1 {
			t.Errorf("got %q from step %q, after %d starts", &out, w.step, starts)
		}
	})
}
