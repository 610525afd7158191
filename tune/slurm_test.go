//go:build unix

package tune

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// fakeSlurm has an srun that runs a script, and then its job.
func fakeSlurm(t *testing.T, script string) {
	hurryClusters(t)
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	WantError(t, Err(openCluster(t, Slurm{})), "srun")
	for name, script := range map[string]string{"squeue": "", "scancel": "", "srun": script + `
		until [ "$1" = /bin/sh ]; do shift; done; exec "$@"`} {
		OK(os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o777))
	}
}

func TestSlurmOutlastsAnOutage(t *testing.T) {
	fakeSlurm(t, `[ -e "$0.up" ] || { : >"$0.up"; echo 'srun: error: Unable to contact slurm controller (connect failure)' >&2; exit 1; }`)
	starts := 0
	out, err := runOnCluster(t.Context(), t, Must(openCluster(t, Slurm{})), func() { starts++ }, "/bin/sh", "-c", "echo hello")
	if out != "hello\n" || err != nil || starts != 1 {
		t.Errorf("got %q and %v from %d starts", out, err, starts)
	}
}

func TestSlurmIsAskedForWholeUnits(t *testing.T) {
	fakeSlurm(t, `echo "$@"`)
	notice := ""
	command := Command{CPUs: 1.5, GPUs: 0.5, Notice: func(text string) { notice += text }}
	s := Must(Slurm{Options: []string{"--mem=1G"}}.open(t.Context(), site{Command: command}))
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
