package compat

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// bin is the folder of the programs that the tests build.
var bin string

func TestMain(m *testing.M) {
	bin = Must(os.MkdirTemp("", "gaggle-compat-"))
	defer os.RemoveAll(bin)
	m.Run()
}

// build builds the command and testdata/user against this tree. GOAMD64=v1 keeps the compiler from fusing products
// with sums, which would change the weights.
var build = sync.OnceValue(func() error {
	dependOnSources()
	cmd := exec.Command("go", "build", "-o", bin, "../cmd/gaggle", "./testdata/user")
	cmd.Env = append(cmd.Environ(), "GOAMD64=v1")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
})

// dependOnSources reads each folder of the tree. The go command notes that, with each file's size and time, and so does
// not reuse a result after a change to code that only a child process ran.
func dependOnSources() {
	OK(filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		return err
	}))
}

// command prepares to run gaggle or user in a folder, with the arithmetic that every amd64 machine has: the portable
// kernels, and a math.Exp that does not use fused multiply-add.
func command(t *testing.T, dir, line string) *exec.Cmd {
	t.Helper()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	args := strings.Fields(line)
	cmd := exec.CommandContext(t.Context(), filepath.Join(bin, args[0]), args[1:]...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GAGGLE_CPU=portable")
	if runtime.GOARCH == "amd64" {
		cmd.Env = append(cmd.Env, "GODEBUG=cpu.fma=off")
	}
	return cmd
}

// run runs a command line that must succeed, and returns its standard output.
func run(t *testing.T, dir, line string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := command(t, dir, line)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", line, err, out, &stderr)
	}
	return string(out)
}

// lines returns the lines of a file in testdata.
func lines(name string) []string {
	text := Must(os.ReadFile(filepath.Join("testdata", name)))
	return strings.Split(strings.TrimSpace(string(text)), "\n")
}
