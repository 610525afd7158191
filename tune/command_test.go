//go:build unix

package tune

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/internal/proc"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

func commandStudy(t *testing.T, trials int) Study[float64] {
	return Study[float64]{Space: unit, Metric: "m", Trials: trials, Steps: 3, Dir: t.TempDir()}
}

// script runs in the trial's folder, and has a function that reports.
func script(body string, args ...string) Command {
	return Command{Args: append([]string{"sh", "-c", `say() { echo "{\"m\": $1}"; }; cd "$GAGGLE_TRIAL_DIR"; ` + body, "sh"}, args...)}
}

func left(dir, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	return string(text)
}

func TestPlaceholders(t *testing.T) {
	const awkward = "a b\n'\"$(exit 1);*{trial}é"
	study := commandStudy(t, 1)
	study.Space = func(d *Draw) float64 { Choice(d, "s", awkward); Choice(d, "empty", ""); return Choice(d, "x", 1e-4) }
	r := Must(study.RunCommand(t.Context(), script(`printf '%s|' "$@" "$GAGGLE_CONFIG" $PYTHONUNBUFFERED >args; say 1`,
		"{s}", "{empty}", "--x={x}", "{trial}/{epochs}", "{trial_dir}", "{other}")))
	if got, want := left(r.Dir, "args"), awkward+"||--x=0.0001|1/3|"+r.Dir+"|{other}|"+formatValue(r.Config)+"|1|"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHowCommandsEnd(t *testing.T) {
	study := commandStudy(t, 6)
	study.Retries = 1
	r := Must(study.RunCommand(t.Context(), script(`case {trial} in
		1) say NaN; say 0.9; say 0.7; sleep 0.1; echo saved >model ;;
		2) while :; do say 0.1; sleep 0.01; done ;;
		3) say 5; echo no memory >&2; exit 3 ;;
		4) say 5 >&2 ;;
		5) say NaN ;;
		6) [ -e ../crashed ] && say 0.2 && exit; : >../crashed; kill -KILL $$ ;;
	esac`)))
	if r.Trial != 1 || r.Score != 0.9 || r.BestStep != 2 || left(r.Dir, "model") != "saved\n" {
		t.Errorf("the best is %+v", r.Status)
	}
	for i, want := range []string{
		"finished 3", "finished 3", "failed 1 exit status 3", "failed 0 it printed no line",
		"failed 1 it reported no finite score; its last output", "finished 1",
	} {
		if got := fmt.Sprintln(r.Trials[i].State, r.Trials[i].Steps, r.Trials[i].Reason); !strings.HasPrefix(got, want) {
			t.Errorf("trial %d: got %q, want %q", i+1, got, want)
		}
	}
	log := left(study.Dir, "logs/trial-0003.log")
	if strings.Count(log, "no memory") != 2 || strings.Count(log, "begins again") != 1 || !strings.Contains(r.Trials[2].Reason, "no memory") {
		t.Errorf("the crash left the log %q and the reason %q", log, r.Trials[2].Reason)
	}
}

func TestAHungTrialAndItsChildrenAreEnded(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux finds a process that leaves its group")
	}
	defer func(grace time.Duration) { proc.Grace = grace }(proc.Grace)
	proc.Grace = 50 * time.Millisecond
	mark := "GAGGLE_TEST_MARK=" + t.TempDir()
	hang := script(`export "$1"; trap '' TERM; sleep 600 & setsid sleep 600 >/dev/null 2>&1 & echo stuck; : >../ready; wait`, mark)

	study := commandStudy(t, 1)
	study.Keep = 1
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error, 1)
	go func() { ended <- Err(study.RunCommand(ctx, hang)) }()
	Eventually(t, "the trial", func() bool { return Err(os.Stat(filepath.Join(study.Dir, "ready"))) == nil })
	cancel()
	WantError(t, <-ended, "canceled")
	WantError(t, Err(os.Stat(filepath.Join(study.Dir, "trial-0001"))), "no such file")

	study.Trials, study.Parallel, study.Timeout = 9, 1, 50*time.Millisecond
	WantError(t, Err(study.RunCommand(t.Context(), hang)), "the first 5 trials all failed", "it timed out after 50ms")
	for _, process := range Must(filepath.Glob("/proc/[0-9]*")) {
		if strings.Contains(left(process, "environ"), mark) {
			t.Errorf("%s was left", process)
		}
	}
}

func TestResources(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "3,GPU-a")
	t.Setenv("OMP_NUM_THREADS", "64")
	study := commandStudy(t, 4)
	command := script(`echo $CUDA_VISIBLE_DEVICES $GAGGLE_GPU_SHARE $OMP_NUM_THREADS >given
		until [ "$(cat ../trial-*/given | wc -l)" -eq 4 ]; do sleep 0.01; done; say 1`)
	command.CPUs, command.GPUs, study.Timeout = 0.1, 0.5, time.Minute
	var got []string
	for _, s := range Must(study.RunCommand(t.Context(), command)).Trials {
		got = append(got, left(study.Dir, fmt.Sprintf("trial-%04d/given", s.Trial)))
	}
	if slices.Sort(got); strings.Join(got, "") != "3 0.5 1\n3 0.5 1\nGPU-a 0.5 1\nGPU-a 0.5 1\n" {
		t.Errorf("four trials at once were given %q", got)
	}
	if got := gpuSlots([]string{"0", "1", "2", "3", "4"}, 2); !slices.Equal(got, []string{"0,1", "2,3"}) {
		t.Errorf("pairs of five GPUs are %q", got)
	}

	for want, c := range map[string]Command{
		"asks for 100000 CPUs":               {Args: command.Args, CPUs: 1e5},
		"3 GPUs, and this machine shows 2":   {Args: command.Args, GPUs: 3},
		"a share of one GPU or a whole":      {Args: command.Args, GPUs: 1.5},
		`"no-such-program": executable file`: {Args: []string{"no-such-program"}},
	} {
		WantError(t, Err(commandStudy(t, 1).RunCommand(t.Context(), c)), want)
	}
}

func TestTheNextRunEndsWhatAKilledOneLeft(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux finds them")
	}
	study, notice := commandStudy(t, 1), ""
	command := script(`env >env; say 1`)
	command.Notice = func(text string) { notice += text }
	orphan := exec.CommandContext(t.Context(), "sleep", "600")
	for line := range strings.Lines(left(Must(study.RunCommand(t.Context(), command)).Dir, "env")) {
		if strings.HasPrefix(line, "GAGGLE_CHILD_") {
			orphan.Env = append(orphan.Env, strings.TrimSpace(line))
		}
	}
	OK(orphan.Start())
	Eventually(t, "its environment", func() bool { return left("/proc", fmt.Sprint(orphan.Process.Pid, "/environ")) != "" })
	if Must(study.RunCommand(t.Context(), command)); !strings.Contains(notice, "an earlier run of this search had left") {
		t.Fatalf("the notice is %q", notice)
	}
	WantError(t, orphan.Wait(), "killed")
}

func TestAFirstTrialWithNoReportEndsTheSearch(t *testing.T) {
	study := commandStudy(t, 8)
	study.Retries, study.Keep, study.Parallel = 1, 1, 2
	// The second trial ends first, and must not go on to others.
	command := script(`echo >>../runs; echo w >model
		[ {trial} = 1 ] && until [ -e ../second ]; do sleep 0.01; done; : >../second; echo acc=0.{trial} >&2`)
	err := Err(study.RunCommand(t.Context(), command))
	WantError(t, err, "trial 1 exited with 0", "trial-0001", "acc=0.1")
	if runs := len(left(study.Dir, "runs")); !errors.Is(err, ErrNoReport) || runs != 2 || left(study.Dir, "trial-0001/model") != "w\n" {
		t.Errorf("got %v after %d runs, or the folder is gone", err, runs)
	}

	for pattern, want := range map[string]string{"acc": "a group", "loss=(.*)": "loss=(.*) finds a number"} {
		command.Patterns = []*regexp.Regexp{regexp.MustCompile(pattern)}
		WantError(t, Err(study.RunCommand(t.Context(), command)), want)
	}
	command.Patterns[0] = regexp.MustCompile(`acc=(.*)`)
	if r := Must(study.RunCommand(t.Context(), command)); r.Score != 0.8 {
		t.Errorf("the best is %+v", r.Status)
	}
	command.Patterns[0] = regexp.MustCompile(`acc=0.(.*)`)
	WantError(t, Err(study.RunCommand(t.Context(), command)), "patterns", "use another folder")
}

func TestRetryFailedKeepsTheSettingsThatTPEChose(t *testing.T) {
	study := commandStudy(t, 20)
	study.Searcher, study.Parallel = TPE, 1
	var ran []int
	objective := func(_ context.Context, t *Trial[float64]) error {
		ran = append(ran, t.Number)
		if !study.RetryFailed && t.Number%7 == 0 {
			return errors.New("no space left")
		}
		t.Report(t.Params)
		return nil
	}
	before := Must(study.Run(t.Context(), objective))
	study.RetryFailed, ran = true, nil
	Must(study.Run(t.Context(), objective))
	for i, after := range Must(study.Run(t.Context(), objective)).Trials {
		if after.State != Finished || formatValue(after.Config) != formatValue(before.Trials[i].Config) {
			t.Errorf("%+v became %+v", before.Trials[i], after)
		}
	}
	if !slices.Equal(ran, []int{7, 14}) {
		t.Errorf("the trials %v ran again", ran)
	}
}

func TestAMetricOnItsOwnLineStaysWithItsStep(t *testing.T) {
	for body, want := range map[string]float64{
		"ms 1; say 5; ms 2; say 9; ms 3; say 7": 2,
		"say 5; ms 1; say 9; ms 2; say 7; ms 3": 2,
		"say 9; ms 1; say 5; ms 2":              1,
		"say 5; say 9; say 7; ms 4":             4,
		"ms 4; say 5; say 9":                    4,
		// A fourth step is one too many.
		"say 5; ms 1; say 7; ms 2; say 9; ms 3; say 1; ms 4": 3,
	} {
		study := commandStudy(t, 1)
		study.Others = []Metric{{Name: "ms"}}
		command := script(`ms() { echo "{\"ms\": $1}"; }; ` + body)
		for range 2 { // the second reads the journal
			if r := Must(study.RunCommand(t.Context(), command)); r.Score != 9 || r.Numbers["ms"] != want {
				t.Errorf("%s gave %+v, want ms %v", body, r.Status, want)
			}
		}
	}
}

func TestAScriptThatIsLeftOutIsExplained(t *testing.T) {
	study, notices := commandStudy(t, 2), ""
	study.Space = func(d *Draw) float64 { d.Absent("momentum"); return 0 }
	command := Command{Args: []string{"sh", "-c", "echo {momentum}"}, Notice: func(text string) { notices += text }}
	WantError(t, Err(study.RunCommand(t.Context(), command)), "exit status")
	if strings.Count(notices, "Use {args}") != 1 {
		t.Errorf("the notices are %q", notices)
	}
}
