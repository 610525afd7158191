package examples

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

func TestExamples(t *testing.T) {
	bin := t.TempDir()
	if out, err := exec.Command("go", "build", "-o", bin, "./...", "../cmd/gaggle").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	// check starts each command line as that many ranks, all at once, and compares their lines in any order.
	check := func(want string, ranks int, lines ...string) {
		t.Helper()
		outputs := make(chan string)
		for _, line := range lines {
			args := strings.Fields(line)
			args[0] = filepath.Join(bin, args[0])
			if ranks > 1 {
				args = append([]string{filepath.Join(bin, "gaggle"), "run", "-n", fmt.Sprint(ranks), "--"}, args...)
			}
			go func() {
				var out strings.Builder
				cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
				cmd.Dir, cmd.Stdout, cmd.Stderr = bin, &out, &out
				if err := cmd.Run(); err != nil {
					out.WriteString(err.Error())
				}
				outputs <- out.String()
			}()
		}
		var got []string
		for range lines {
			got = append(got, strings.Split(strings.TrimSpace(<-outputs), "\n")...)
		}
		if slices.Sort(got); strings.Join(got, "; ") != want {
			t.Errorf("%q: got %q, want %q", lines, got, want)
		}
	}
	check("Rank 0 has data 1; Rank 0 started receiving; Rank 0 started sending", 1, "collectives --world_size 1")
	check("Rank 0 has data 1; Rank 0 started sending; Rank 1 has data 1; Rank 1 started receiving; Rank 2 has data 0",
		1, "collectives --world_size 3")
	check("Rank 0 has data 2; Rank 1 has data 2", 1, "collectives --example all_reduce")
	check("Rank 0 has data 3; Rank 1 has data 3; Rank 2 has data 3", 3, "collectives --example all_reduce")
	for range 2 {
		check("Rank 0 has [2 4 6 2 4 6]; Rank 1 has [2 4 6 2 4 6]", 1, "filestore --size 2 --rank 0", "filestore --size 2 --rank 1")
	}
	const sums = " ranks: [3 12 21 30 39 48 57 66 75 84]"
	check("Sums of the rows, from 1"+sums, 1, "scatter")
	check("Sums of the rows, from 4"+sums, 4, "scatter")
	WantError(t, exec.Command(filepath.Join(bin, "collectives"), "--example", "other").Run(), "status 2")
	for _, env := range []string{
		"OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1",
		"SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_STEP_NODELIST=a",
	} {
		cmd := exec.CommandContext(t.Context(), filepath.Join(bin, "collectives"), "--example", "all_reduce")
		cmd.Env = append(cmd.Environ(), strings.Fields(env)...)
		if out, err := cmd.Output(); err != nil || string(out) != "Rank 0 has data 1\n" {
			t.Errorf("%s: got %q and error %v", env, out, err)
		}
	}
}

func TestCustomNetwork(t *testing.T) {
	dir := t.TempDir()
	var e data.Example
	for row := range 200 {
		OK(Stripes(0).Read(t.Context(), row, &e))
		WriteFile(fmt.Sprintf("%s/images/%d/%d.png", dir, e.Label, row), Stripes(0).PNG(row))
	}
	out, err := exec.Command("go", "run", "./custom", dir+"/images", dir+"/out").CombinedOutput()
	if err != nil || !regexp.MustCompile(`After 70 steps, .* classifies (9.|100)%`).Match(out) {
		t.Errorf("got %v and %s", err, out)
	}
	OK(Must(models.Load(dir + "/out")).Check()) // without its source
}
