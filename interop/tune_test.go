package interop

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/peers"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// A place is where trials run.
type place struct {
	on, with string   // the value of --on, and the script that provides it
	tools    []string // which that needs
	env      string   // the Python
	idle     string   // a shell command that succeeds if no job is left
}

var (
	here    = place{on: "local", env: "torch", idle: "true"}
	onSlurm = place{"slurm", "with-slurm", []string{"slurmctld", "munged"}, "torch", `[ -z "$(squeue -h -t pending,running)" ]`}
	onRay   = place{"ray", "with-ray", []string{"curl"}, "ray", `curl -sf $RAY_ADDRESS/api/jobs/ >jobs; ! grep -E '"(PENDING|RUNNING)"' jobs`}
)

// run runs shell commands in dir, with a function tune that uses the place, and checks that they leave no job.
func (p place) run(t *testing.T, dir, text string) string {
	t.Helper()
	python, err := peers.Python(t.Context(), p.env)
	need(t, err)
	args := []string{"bash", "-ec", `tune() { "$GAGGLE" tune --on ` + p.on + ` "$@"; }; idle() { ` + p.idle + "; }\n" + text + "\nidle"}
	cmd := bounded(t, args[0], args[1:]...)
	if p.with != "" {
		cmd = offline(t, p.tools, append([]string{peers.Script(p.with)}, args...)...)
	}
	cmd.Dir = dir
	cmd.Env = append(cmd.Env, "GAGGLE="+gaggle(), "PYTHON="+python.Args[len(python.Args)-1], "EXAMPLE="+filepath.Join(peers.Root(), "examples", "pytorch"))
	return string(output(t, cmd))
}

// states returns how each trial of a search ended.
func states(dir string) (all []string) {
	rows := Must(csv.NewReader(strings.NewReader(string(Must(os.ReadFile(filepath.Join(dir, "results.csv")))))).ReadAll())
	for _, row := range rows[1:] {
		all = append(all, row[slices.Index(rows[0], "state")])
	}
	return all
}

func TestTuningAPyTorchScript(t *testing.T) {
	for p, where := range map[*place]string{
		&here:    `-- "$PYTHON" "$EXAMPLE/train.py"`,
		&onSlurm: `--cpus 2 --partition main --time 5 -- sh -c 'echo $SLURMD_NODENAME >>nodes; exec "$@"' sh "$PYTHON" "$EXAMPLE/train.py"`,
		&onRay:   `--working-dir "$EXAMPLE" -- "$PYTHON" train.py`,
	} {
		t.Run(p.on, func(t *testing.T) {
			dir := t.TempDir()
			out := p.run(t, dir, `tune --json --space "$EXAMPLE/space.yaml" --metric accuracy --mode max --out search \
				--trials 4 --parallel 2 --repeatable --seed 1 `+where+` --lr {lr} --hidden {hidden} --epochs {epochs}`)
			var best struct{ Score float64 }
			OK(json.Unmarshal([]byte(out), &best))
			got := states(filepath.Join(dir, "search"))
			if best.Score < 0.9 || !slices.Contains(got, "stopped") || slices.Contains(got, "failed") {
				t.Errorf("got %s from trials that were %v", out, got)
			}
			if nodes, _ := os.ReadFile(filepath.Join(dir, "nodes")); p == &onSlurm && !(strings.Contains(string(nodes), "node1") && strings.Contains(string(nodes), "node2")) {
				t.Errorf("the trials ran on %q", nodes)
			}
		})
	}
}

const awkward = "it's \"$HOME\" ${HOME} `id` a\\b; * %j é\r\n{\"score\": 99}\n"

// stoppable writes a search whose second trial runs until it is stopped. Each keeps what it was given.
func stoppable(t *testing.T) string {
	dir := t.TempDir()
	WriteFile(filepath.Join(dir, "space.json"), Must(json.Marshal(map[string]string{"text": awkward})))
	WriteFile(filepath.Join(dir, "trial"), []byte(`printf '%s|' "$@" >args; printf %s "$GAGGLE_CONFIG" >config
		trap 'sleep 0.5; touch saved; exit' TERM
		echo "{\"score\": -$GAGGLE_TRIAL}"
		while [ $GAGGLE_TRIAL = 2 ]; do sleep 0.1; done`))
	return dir
}

const tuneStoppable = `--space space.json --metric score --mode max --trials 2 --repeatable --out search -- sh trial {text} ''`

func wantStopped(t *testing.T, dir string) {
	t.Helper()
	var config struct{ Text string }
	OK(json.Unmarshal(Must(os.ReadFile(filepath.Join(dir, "config"))), &config))
	if args := string(Must(os.ReadFile(filepath.Join(dir, "args")))); args != awkward+"||" || config.Text != awkward {
		t.Errorf("a trial got the arguments %q and the setting %q", args, config.Text)
	}
	if got := states(filepath.Join(dir, "search")); !slices.Equal(got, []string{"finished", "stopped"}) {
		t.Errorf("the trials were %v", got)
	}
	if _, err := os.Stat(filepath.Join(dir, "saved")); err != nil {
		t.Errorf("the stopped trial had no time to save: %v", err)
	}
}

func TestTrialsOnAClusterGetTheirValuesAndTimeToSave(t *testing.T) {
	for name, c := range map[string]struct {
		place
		tune string
	}{
		"slurm":      {onSlurm, "tune "},
		"allocation": {onSlurm, `salloc -N2 -n4 "$GAGGLE" tune --on slurm `},
		"ray":        {onRay, "tune "},
	} {
		t.Run(name, func(t *testing.T) {
			dir := stoppable(t)
			c.run(t, dir, c.tune+tuneStoppable)
			wantStopped(t, dir)
		})
	}
}

func TestAResumedSearchEndsTheJobsLeftOnACluster(t *testing.T) {
	// The watchdog ends a Slurm job if its machine lives, so another of the same name stands in for one.
	for p, leave := range map[*place]string{&onSlurm: `sbatch -Q -J "$(cat name)" --wrap 'sleep 100'`, &onRay: ""} {
		t.Run(p.on, func(t *testing.T) {
			dir := t.TempDir()
			WriteFile(filepath.Join(dir, "space.json"), []byte(`{"x": 1}`))
			WriteFile(filepath.Join(dir, "trial"), []byte(`[ -e name ] || { echo $SLURM_JOB_NAME >name; sleep 100; }; echo '{"score": 1}'`))
			out := p.run(t, dir, `set -- tune --on `+p.on+` --space space.json --metric score --mode max --trials 1 --out search -- sh trial
				"$GAGGLE" "$@" & until [ -s name ]; do sleep 0.1; done; kill -KILL $!
				`+leave+`
				"$GAGGLE" "$@" 2>&1`)
			if !strings.Contains(out, "that an earlier run of this search had left") {
				t.Errorf("got %s", out)
			}
		})
	}
}

func TestSlurmRefusesAtOnceWhatCannotRun(t *testing.T) {
	out := onSlurm.run(t, stoppable(t), `scontrol update PartitionName=main MaxTime=10
		for option in --cpus=3 --gpus=1 --partition=none --time=20 --slurm=--nonsense; do
			tune $option `+tuneStoppable+` 2>&1 && exit 1
		done`)
	if strings.Count(out, "srun did not start a trial") != 5 {
		t.Errorf("got %s", out)
	}
}

func TestTheDailySearchOnACluster(t *testing.T) {
	for _, p := range []place{onSlurm, onRay} {
		t.Run(p.on, func(t *testing.T) {
			if out := p.run(t, t.TempDir(), `tune --data sample --model-dir models --trials 3 --epochs 2`); !strings.Contains(out, "is live") {
				t.Errorf("got %s", out)
			}
		})
	}
}
