package compat

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

var record = flag.String("record", "", "write testdata/want from the release, whose source is in this `folder`")

var (
	tree string // the source that is being tested
	bin  string // the programs that are built from it
)

func TestMain(m *testing.M) {
	flag.Parse()
	tree = Must(filepath.Abs(".."))
	if *record != "" {
		tree = Must(filepath.Abs(*record))
	}
	bin = Must(os.MkdirTemp("", "gaggle-compat-"))
	defer os.RemoveAll(bin)
	m.Run()
}

// facts are statements about what a program did, each on one line. Those that hold the word "exact" depend on every
// rounding.
type facts []string

func (f *facts) add(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

// addLines adds each line of a program's output.
func (f *facts) addLines(output string) {
	*f = append(*f, strings.Split(strings.TrimSpace(output), "\n")...)
}

// compare checks that each of the release's facts, in testdata/want/NAME.txt, is among these. More are no fault.
func (f facts) compare(t *testing.T, name string) {
	t.Helper()
	path := filepath.Join("testdata", "want", name+".txt")
	f = slices.Compact(slices.Sorted(slices.Values(f)))
	if *record != "" {
		WriteFile(path, []byte(strings.Join(f, "\n")+"\n"))
	}

	wanted := lines(path)
	for _, want := range wanted {
		switch {
		case slices.Contains(f, want):
		case runtime.GOARCH != "amd64" && slices.Contains(strings.Fields(want), "exact"):
			t.Logf("not compared, since Go may fuse a product with a sum except on amd64: %s", want)
		default:
			t.Errorf("true of the release, but not of this tree: %s", want)
		}
	}
	if t.Failed() {
		added := slices.DeleteFunc(f, func(fact string) bool { return slices.Contains(wanted, fact) })
		t.Logf("true of this tree, and not in %s:\n%s", path, strings.Join(added, "\n"))
	}
}

func lines(path string) []string {
	return strings.Split(strings.TrimSpace(string(Must(os.ReadFile(path)))), "\n")
}

// build builds the command and testdata/user. GOAMD64=v1 keeps the compiler from fusing products with sums.
var build = sync.OnceValue(func() error {
	// Reading every folder tells the go command not to reuse these tests' results once any package has changed.
	walk(tree, func(string) {})

	user := Must(filepath.Glob(Must(filepath.Abs("testdata/user/*.go"))))
	for name, sources := range map[string][]string{"gaggle": {"./cmd/gaggle"}, "user": user} {
		cmd := exec.Command("go", append([]string{"build", "-o", filepath.Join(bin, name)}, sources...)...)
		cmd.Dir = tree
		cmd.Env = append(cmd.Environ(), "GOAMD64=v1")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", name, err, out)
		}
	}
	return nil
})

// walk calls visit with the path of each file below root, but for git's own.
func walk(root string, visit func(path string)) {
	OK(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			visit(path)
		case entry.Name() == ".git":
			return fs.SkipDir
		}
		return nil
	}))
}

// A workspace is a folder in which a test runs gaggle and user.
type workspace struct {
	t   *testing.T
	dir string
	env []string
}

// newWorkspace makes the test parallel, and gives it copies of some entries of testdata/stored. Its programs see none
// of the caller's environment, and use the arithmetic that every amd64 machine has: the portable kernels, and a
// math.Exp without fused multiply-add.
func newWorkspace(t *testing.T, stored ...string) *workspace {
	t.Helper()
	t.Parallel()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	w := &workspace{t: t, dir: t.TempDir()}
	w.env = []string{"PATH=" + bin + ":/usr/bin:/bin", "GAGGLE_CACHE=" + w.path("cache"), "GAGGLE_CPU=portable"}
	if runtime.GOARCH == "amd64" {
		w.env = append(w.env, "GODEBUG=cpu.fma=off")
	}
	for _, name := range stored {
		w.copy(name, name)
	}
	return w
}

func (w *workspace) path(name string) string { return filepath.Join(w.dir, name) }

func (w *workspace) read(name string) []byte { return Must(os.ReadFile(w.path(name))) }

// copy copies a file of testdata/stored, or adds the files of one of its folders to a folder.
func (w *workspace) copy(from, to string) {
	from = filepath.Join("testdata", "stored", from)
	walk(from, func(path string) {
		WriteFile(filepath.Join(w.path(to), Must(filepath.Rel(from, path))), Must(os.ReadFile(path)))
	})
}

func (w *workspace) command(line string) *exec.Cmd {
	args := strings.Fields(line)
	cmd := exec.CommandContext(w.t.Context(), filepath.Join(bin, args[0]), args[1:]...)
	cmd.Dir, cmd.Env = w.dir, w.env
	return cmd
}

// run runs a command line that must succeed, and returns its standard output.
func (w *workspace) run(line string) string {
	w.t.Helper()
	return w.runForStatus(line, 0)
}

func (w *workspace) runForStatus(line string, status int) string {
	w.t.Helper()
	var stderr strings.Builder
	cmd := w.command(line)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != status {
		w.t.Fatalf("%s: got %v, want status %d\n%s%s", line, err, status, out, &stderr)
	}
	return string(out)
}

// result runs gaggle with --json, and returns its last line.
func (w *workspace) result(args string) map[string]any {
	w.t.Helper()
	all := jsonLines(w.run("gaggle --json " + args))
	return all[len(all)-1]
}

// listen starts one of gaggle's servers on a free port, until the test ends, and returns its URL.
func (w *workspace) listen(args string) string {
	w.t.Helper()
	var stderr strings.Builder
	cmd := w.command("gaggle --json " + args + " --addr 127.0.0.1:0")
	cmd.Stderr = &stderr
	stdout := Must(cmd.StdoutPipe())
	OK(cmd.Start())
	w.t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context kills it

	for scanner := bufio.NewScanner(stdout); scanner.Scan(); {
		if url, ok := jsonLines(scanner.Text())[0]["url"].(string); ok {
			return strings.TrimSuffix(url, "/")
		}
	}
	err := cmd.Wait()
	w.t.Fatalf("%s ended with %v, and gave no url: %s", args, err, &stderr)
	return ""
}

func jsonLines(text string) (objects []map[string]any) {
	for line := range strings.Lines(text) {
		var object map[string]any
		OK(json.Unmarshal([]byte(line), &object))
		objects = append(objects, object)
	}
	return objects
}
