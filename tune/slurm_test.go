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

func TestWhatSrunSaysOfAJobThatNeverBegan(t *testing.T) {
	const policy = " Job violates accounting/QOS policy (job submit limit, user size and/or time limits)"
	dir := fakeSlurm(t, `[ -e "$0.up" ] || { : >"$0.up"; echo "srun: error: $V" >&2; exit 1; }`, "")
	for said, want := range map[string]string{
		"QOSMaxSubmitJobPerUserLimit" + policy:                                                   "resubmit",
		"AssocMaxSubmitJobLimit" + policy:                                                        "resubmit",
		"Required partition not available (inactive or drain)":                                   "resubmit",
		"QOSMaxWallDurationPerJobLimit" + policy:                                                 "fatal",
		"Job allocation 7 has been revoked":                                                      "fail",
		"Nodes node1 are still not ready":                                                        "fail",
		"Requested partition configuration not available now; Job allocation 7 has been revoked": "fatal",
	} {
		OK(os.RemoveAll(filepath.Join(dir, "srun.up")))
		_, err := runOnCluster(t.Context(), t, Must(openCluster(t, Slurm{})), func() {}, "/bin/sh", "-c", ":", said)
		if (err == nil) != (want == "resubmit") || isFatal(err) != (want == "fatal") {
			t.Errorf("%s: got %#v, want %s", said, err, want)
		}
	}
}

func TestSlurmsToolsAreToldTheCluster(t *testing.T) {
	t.Setenv("SCANCEL_PARTITION", "other")
	dir := fakeSlurm(t, "", `echo $SCANCEL_PARTITION "$@" >>"$0.args"`)
	OK(os.WriteFile(filepath.Join(dir, "squeue"), []byte(`#!/bin/sh
		[ "$1" = --clusters=a,b ] || exit 1; [ -e "${0%/*}/scancel.args" ] || echo 7 search-2`), 0o777))
	for _, options := range [][]string{{"--clusters=a,b"}, {"-Ma,b"}, {"-M", "a,b"}} {
		OK(os.RemoveAll(filepath.Join(dir, "scancel.args")))
		Must(runOnCluster(t.Context(), t, Must(openCluster(t, Slurm{Options: options})), func() {}, "/bin/sh", "-c", ":"))
		if got := left(dir, "scancel.args"); got != "--clusters=a,b --name=search-2 7\n--clusters=a,b --me --name=search-1\n" {
			t.Errorf("with %q, scancel was given %q", options, got)
		}
	}
}

func TestGresNeverMeetsGPUsPerNode(t *testing.T) {
	t.Setenv("SLURM_GPUS_PER_NODE", "4")
	fakeSlurm(t, `echo "${SLURM_GPUS_PER_NODE:+--gpus-per-node}" "$@"`, "")
	for _, options := range [][]string{nil, {"--gpus-per-node=2"}} {
		s := Must(Slurm{Options: options}.open(t.Context(), sessionConfig{Command: Command{GPUs: 1}}))
		got := Must(runOnCluster(t.Context(), t, s, func() {}, "/bin/sh", "-c", ":"))
		if strings.Contains(got, "--gres") == strings.Contains(got, "--gpus-per-node") {
			t.Errorf("srun was given %s", got)
		}
	}
}

func TestTrialsInsideAStepShareOutItsAllocation(t *testing.T) {
	path := os.Getenv("PATH")
	t.Setenv("PATH", fakeSlurm(t, `echo "$@"`, "")+":"+path)
	for name, value := range map[string]string{
		"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_JOB_CPUS_PER_NODE": "8(x2),2",
		"SLURM_GPUS_ON_NODE": "2", "CUDA_VISIBLE_DEVICES": "a,b",
	} {
		t.Setenv(name, value)
	}
	s := Must(Slurm{}.open(t.Context(), sessionConfig{Command: Command{CPUs: 2, GPUs: 1}}))
	for _, want := range []string{"0a", "1a", "2a", "0b", "1b"} {
		got := Must(runOnCluster(t.Context(), t, s, func() {}, "printenv", "CUDA_VISIBLE_DEVICES"))
		if !strings.Contains(got, "--overlap --relative="+want[:1]) || !strings.HasSuffix(got, "\n"+want[1:]+"\n") || s.parallel() != 5 {
			t.Errorf("of %d slots, want the node and GPU %s: %s", s.parallel(), want, got)
		}
	}
	WantError(t, Err(Slurm{}.open(t.Context(), sessionConfig{Command: Command{CPUs: 9}})), "9 CPUs", "at most 8")
	t.Setenv("SLURM_STEP_ID", "4294967290")
	if insideStep() {
		t.Error("the shell of salloc is taken for a step")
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
