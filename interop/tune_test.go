package interop

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/peers"
)

func TestTuningLocally(t *testing.T) {
	(&place{on: "local", idle: "true"}).tunesPyTorch(t, t.TempDir(), `-- "$PYTHON" "$EXAMPLE/train.py"`)
}

func TestTuningOnSlurm(t *testing.T) {
	p := &place{on: "slurm", idle: `[ -z "$(squeue -h -t pending,running)" ]`}
	p.start(t, []string{"slurmctld", "munged"}, "SLURM_CONF")
	t.Run("PyTorch", func(t *testing.T) {
		dir := t.TempDir()
		p.tunesPyTorch(t, dir, `--cpus 2 --partition main --time 5 -- sh -c 'echo $SLURMD_NODENAME >>nodes; exec "$@"' sh "$PYTHON" "$EXAMPLE/train.py"`)
		wantText(t, readText(dir, "nodes"), "node1", "node2")
	})
	t.Run("early stop", func(t *testing.T) { p.stopsEarly(t, "") })
	t.Run("in an allocation", func(t *testing.T) { p.stopsEarly(t, "salloc -N2 -n4") })
	t.Run("in a step", func(t *testing.T) {
		dir := trialFolder(t, `echo $SLURMD_NODENAME >>nodes; echo '{"score": 1}'`)
		WriteFile(filepath.Join(dir, "step"), []byte(`[ $SLURM_PROCID = 1 ] ||
			"$GAGGLE" tune --on slurm --cpus 2 --trials 2 --parallel 3 2>&1 `+trialFlags))
		out := p.run(t, dir, "srun -N2 -n2 -c2 sh step")
		wantText(t, out+readText(dir, "nodes"), "room for 2 trials", "(0 failed)", "node1", "node2")
	})
	t.Run("pattern and variables", func(t *testing.T) {
		// The second run would take the first one's job, which has ended, for a leftover.
		const variables = "SLURM_LABELIO=1 SRUN_OUTPUT=lost SRUN_ERROR=lost SQUEUE_STATES=all "
		p.findsPattern(t, variables+"tune --trials 1", variables+"tune --trials 2")
	})
	t.Run("drained, then cancelled in the queue", func(t *testing.T) {
		out := p.run(t, trialFolder(t, `echo '{"score": 1}'`), `partition() { scontrol update PartitionName=main State=$1; }
			await() { until "$@"; do kill -0 $!; sleep 0.1; done; }
			queued() { squeue -h -t pending | grep -q .; }
			trap 'partition UP' EXIT; partition DRAIN
			tune --trials 1 >said 2>&1 `+trialFlags+` &
			await grep -qs Waiting said; partition DOWN
			await queued; scancel --me; partition UP
			wait $!; cat said`)
		wantText(t, out, "Required partition not available", "trial 1 begins again", "(0 failed)")
	})
	t.Run("the manual's script requeues one task of an array", func(t *testing.T) {
		dir := t.TempDir()
		WriteFile(filepath.Join(dir, "train.sbatch"), sbatchScript())
		OK(os.WriteFile(filepath.Join(dir, "gaggle"), []byte("#!/bin/sh\nexit $((75 * SLURM_ARRAY_TASK_ID))"), 0o777))
		out := p.run(t, dir, `id=$(PATH=$PWD:$PATH sbatch --parsable -N1 --array=0-1 train.sbatch)
			until squeue -h -j ${id}_1 -o %r | grep -q BeginTime; do sleep 0.1; done
			while squeue -h -t running,completing | grep -q .; do sleep 0.1; done
			squeue -h -r -t pending -o %K; scancel $id`)
		if out != "1\n" {
			t.Errorf("the tasks %q are queued again", out)
		}
	})
	t.Run("exit", func(t *testing.T) { p.cancelsOnExit(t, "--cpus 2 --trials 3") }) // one is queued
	t.Run("killed", func(t *testing.T) {
		// The watchdog ends the job if the tuner's machine lives, so another of its name stands in for it.
		p.endsLeftJobs(t, `until idle; do sleep 0.1; done; sbatch -Q -J "$(cat name)" --wrap 'sleep 100'`)
	})
	t.Run("daily", p.retrains)
	t.Run("queued past the timeout", func(t *testing.T) {
		dir := trialFolder(t, `echo '{"score": 1}'`)
		p.run(t, dir, `sbatch -Q -N2 -n4 --wrap 'sleep 3'; until squeue -h -t running | grep -q .; do sleep 0.1; done
			tune --trials 1 --timeout 2s `+trialFlags)
		if got := states(dir); !slices.Equal(got, []string{"finished"}) {
			t.Errorf("the trials were %v", got)
		}
	})
	t.Run("refusals", func(t *testing.T) {
		p.run(t, t.TempDir(), "scontrol update PartitionName=main MaxTime=10")
		for option, want := range map[string]string{
			"--cpus=3": "srun did not start", "--gpus=1": "gres", "--partition=none": "partition", "--time=20": "partition", "--slurm=--nonsense": "nonsense",
		} {
			p.refuses(t, "tune "+option, want)
		}
	})
}

func TestTuningOnRay(t *testing.T) {
	need(t, Err(peers.Python(t.Context(), "ray")))
	curlrc := WriteFile(filepath.Join(t.TempDir(), ".curlrc"), []byte(`header = "Authorization: Bearer secret"`+"\n"))
	p := &place{
		on: "ray", idle: `curl -sf $RAY_ADDRESS/api/jobs/ >jobs && ! grep -qE '"(PENDING|RUNNING)"' jobs`,
		env: []string{"RAY_AUTH_MODE=token", "RAY_AUTH_TOKEN=secret", "CURL_HOME=" + filepath.Dir(curlrc)},
	}
	p.start(t, []string{"curl"}, "RAY_ADDRESS")
	t.Run("PyTorch", func(t *testing.T) { p.tunesPyTorch(t, t.TempDir(), `--working-dir "$EXAMPLE" -- "$PYTHON" train.py`) })
	t.Run("early stop", func(t *testing.T) { p.stopsEarly(t, "") })
	t.Run("pattern and variables", func(t *testing.T) {
		p.findsPattern(t, `RAY_API_SERVER_ADDRESS=$RAY_ADDRESS RAY_ADDRESS=auto RAY_AUTH_TOKEN=wrong \
			RAY_JOB_HEADERS='{"Authorization": "Bearer secret"}' tune --trials 1`)
	})
	t.Run("ignored files", p.uploadsWhatRayWould)
	t.Run("exit", func(t *testing.T) { p.cancelsOnExit(t, "--cpus 0.5 --trials 2") })
	t.Run("killed", func(t *testing.T) { p.endsLeftJobs(t, "") })
	t.Run("daily", p.retrains)
	t.Run("refusals", func(t *testing.T) {
		p.refuses(t, "RAY_AUTH_TOKEN=wrong tune", "RAY_AUTH_TOKEN")
		p.refuses(t, "RAY_ADDRESS=http://127.0.0.1:1 tune", "127.0.0.1:1")
		p.refuses(t, "tune --cpus 3", "no node")
	})
}

func (p *place) tunesPyTorch(t *testing.T, dir, command string) {
	python, err := peers.Python(t.Context(), "torch")
	need(t, err)
	out := p.run(t, dir, `tune --json --space "$EXAMPLE/space.yaml" --metric accuracy --mode max --out search \
		--trials 4 --parallel 2 --repeatable --seed 1 `+command+` --lr {lr} --hidden {hidden} --epochs {epochs}`,
		"PYTHON="+python.Path, "EXAMPLE="+filepath.Join(peers.Root(), "examples", "pytorch"))
	if got := states(dir); bestScore(out) < 0.9 || !slices.Contains(got, "stopped") || slices.Contains(got, "failed") {
		t.Errorf("got %s from trials that were %v", out, got)
	}
}

// findsPattern runs tuners in one folder, with a pattern that would take any number in the cluster's own messages.
func (p *place) findsPattern(t *testing.T, tuners ...string) {
	dir := trialFolder(t, `echo score 0.25 >&2`)
	for _, tuner := range tuners {
		out := p.run(t, dir, tuner+` --pattern '([0-9.]+)' 2>&1 `+trialFlags)
		if wantText(t, out, "(0 failed)", "score 0.25 at step 1."); strings.Contains(out, "had left") {
			t.Errorf("got %s", out)
		}
	}
}

func (p *place) uploadsWhatRayWould(t *testing.T) {
	dir := trialFolder(t, `find . -type f | cut -c3- | LC_ALL=C sort >"$GAGGLE_TRIAL_DIR/files"; echo '{"score": 1}'`)
	code := filepath.Join(dir, "code")
	for name, text := range map[string]string{
		"trial":          readText(dir, "trial"),
		".gitignore":     "*.pt\n!keep.pt\n/data\nlogs/\n!logs/keep\nd/*\n!d/e\na/**/b\n[x-z]?.txt\n",
		".rayignore":     "*.csv\r\n",
		"lib/.gitignore": "!a.pt\n/local\nout/\n",
	} {
		WriteFile(filepath.Join(code, name), []byte(text))
	}
	for name := range strings.FieldsSeq(`.env .git/HEAD .venv/a lib/venv/a lib/__pycache__/a a.pt keep.pt lib/a.pt data/a
		lib/data/a logs/a logs/keep d/f d/e/f a/b a/x/y/b a/c x1.txt a1.txt lib/a.csv local lib/local lib/out/a out/a`) {
		WriteFile(filepath.Join(code, name), nil)
	}
	var want []string
	python(t, "ray", "ray_package.py", nil, &want, code)
	p.run(t, dir, "tune --trials 1 --working-dir code "+trialFlags)
	if got := strings.Fields(readText(dir, "search", "trial-0001", "files")); !slices.Equal(got, want) {
		t.Errorf("the trial found %q, and Ray packs %q", got, want)
	}
}

func bestScore(result string) float64 {
	var best struct{ Score float64 }
	OK(json.Unmarshal([]byte(result), &best))
	return best.Score
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("expected %q in %s", part, got)
		}
	}
}

const (
	awkward    = "it's \"$HOME\" ${HOME} `id` a\\b; * %j é\r\n{\"score\": 99}\n"
	trialFlags = `--space space.json --metric score --mode max --out search -- sh trial {text} '' : --help`
)

// trialFolder writes the search that trialFlags runs.
func trialFolder(t *testing.T, script string) string {
	dir := t.TempDir()
	WriteFile(filepath.Join(dir, "space.json"), Must(json.Marshal(map[string]string{"text": awkward})))
	WriteFile(filepath.Join(dir, "trial"), []byte(script))
	return dir
}

// stopsEarly has a second trial that runs until it is stopped. It keeps what it was given.
func (p *place) stopsEarly(t *testing.T, launcher string) {
	dir := trialFolder(t, `[ $GAGGLE_TRIAL = 1 ] && exec echo '{"score": -1}'
		printf '%s|' "$@" >args; printf %s "$GAGGLE_CONFIG" >config
		trap 'trap "" TERM; sleep 0.5; : >saved; exit' TERM
		[ -t 1 ] || echo '{"score": -2}'
		# Slurm signals one process at a time, so the shell must outlive a child that is signalled first.
		while [ $((i += 1)) -lt 200 ]; do sleep 0.1; done`)
	out := p.run(t, dir, launcher+` "$GAGGLE" tune --on $ON --json --trials 2 --repeatable `+trialFlags)
	var config struct{ Text string }
	OK(json.Unmarshal([]byte(readText(dir, "config")), &config))
	if args := readText(dir, "args"); args != awkward+"||:|--help|" || config.Text != awkward {
		t.Errorf("a trial got the arguments %q and the setting %q", args, config.Text)
	}
	if got := states(dir); !slices.Equal(got, []string{"finished", "stopped"}) || bestScore(out) != -1 {
		t.Errorf("got %s from trials that were %v", out, got)
	}
	if _, err := os.Stat(filepath.Join(dir, "saved")); err != nil {
		t.Errorf("the stopped trial had no time to save: %v\n%s", err, p.run(t, dir, "cat search/logs/*"))
	}
}

// cancelsOnExit ends the tuner once two trials have begun.
func (p *place) cancelsOnExit(t *testing.T, flags string) {
	out := p.run(t, trialFolder(t, `echo >>began; exec sleep 100`), `: >began
		"$GAGGLE" tune --on $ON `+flags+" "+trialFlags+` &
		until [ $(wc -l <began) = 2 ]; do kill -0 $!; sleep 0.1; done
		kill -TERM $!; wait $! || echo status $?`)
	wantText(t, out, "status 75")
}

func (p *place) endsLeftJobs(t *testing.T, afterKill string) {
	dir := trialFolder(t, `[ -e name ] || { echo $SLURM_JOB_NAME >name; sleep 100; }; echo '{"score": 1}'`)
	out := p.run(t, dir, `"$GAGGLE" tune --on $ON --trials 1 `+trialFlags+` &
		until [ -s name ]; do kill -0 $!; sleep 0.1; done; kill -KILL $!; wait
		`+afterKill+`
		tune --trials 1 2>&1 `+trialFlags)
	wantText(t, out, "that an earlier run of this search had left", "(0 failed)")
}

func (p *place) retrains(t *testing.T) {
	dir := t.TempDir()
	Stripes(100).WriteIDX(filepath.Join(dir, "data"), nil)
	out := p.run(t, dir, `daily() { tune --data data --model-dir models "$@"; }
		daily --day 0 --trials 2 --epochs 2
		daily --day 1 --trials 2 --epochs 2 --from-existing --force
		daily --day 0 --smoke-test --model resnet18 --image-size 32`)
	wantText(t, out, "1 of mnist is live", "2 of mnist is live", "1 of resnet18 is live")
}

func (p *place) refuses(t *testing.T, command, reason string) {
	t.Helper()
	out := p.run(t, trialFolder(t, ""), command+" "+trialFlags+" 2>errors || echo status $?; tail -n 1 errors")
	wantText(t, out, "status 1", reason)
}
