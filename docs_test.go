package gaggle

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// A snippet is a block of Go in a Markdown file. It holds either declarations, or the statements of a function that
// has a ctx and returns an error. A package of this module or of Go's library needs no import. Whatever else it
// takes for granted is declared on the line above it, in a comment that readers do not see:
//
//	<!-- var g *dist.Group; var err error -->
type snippet struct {
	path        string
	line        int // of the first line of code
	given, code string
}

var fence = regexp.MustCompile("(?m)(?:^ *<!-- (.*) -->\n)?^ *```go\n((?s:.*?))^ *```")

func findSnippets(path, text string) (found []snippet) {
	for _, at := range fence.FindAllStringSubmatchIndex(text, -1) {
		s := snippet{path: path, line: 1 + strings.Count(text[:at[4]], "\n"), code: text[at[4]:at[5]]}
		if at[2] >= 0 {
			s.given = text[at[2]:at[3]]
		}
		found = append(found, s)
	}
	return found
}

// A compiler checks the types of snippets.
type compiler struct {
	files    *token.FileSet
	paths    map[string]string // the import path for each package name
	compiled types.Importer
}

func newCompiler() *compiler {
	c := &compiler{files: token.NewFileSet(), paths: map[string]string{}}
	c.compiled = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) {
		out, err := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path).Output()
		if err != nil {
			return nil, err
		}
		return os.Open(strings.TrimSpace(string(out)))
	})

	// Of two packages with one name, this module's wins, and then the later in the alphabet: math/rand, not crypto/rand.
	c.paths["gpu"] = module + "gpu"
	for _, pattern := range []string{"std", "./..."} {
		out := Must(exec.Command("go", "list", "-e", "-f", "{{.Name}} {{.ImportPath}}", pattern).Output())
		for line := range strings.Lines(string(out)) {
			name, path, _ := strings.Cut(strings.TrimSpace(line), " ")
			if !strings.Contains(path, "internal") && !strings.HasPrefix(path, "vendor/") {
				c.paths[name] = path
			}
		}
	}
	return c
}

// Import implements types.Importer. Package gpu needs cgo and a newer Go, so its declarations are read from source,
// and errors that come from its own dependencies are ignored.
func (c *compiler) Import(path string) (*types.Package, error) {
	if path != module+"gpu" {
		return c.compiled.Import(path)
	}
	var files []*ast.File
	for _, name := range Must(filepath.Glob("gpu/*.go")) {
		if !strings.HasSuffix(name, "_test.go") {
			files = append(files, Must(parser.ParseFile(c.files, name, nil, 0)))
		}
	}
	config := types.Config{Importer: c.compiled, IgnoreFuncBodies: true, Error: func(error) {}}
	gpu, _ := config.Check(path, c.files, files, nil)
	return gpu, nil
}

// parse returns a snippet as a file, whose positions are those in the Markdown.
func (c *compiler) parse(s snippet, imports string) (*ast.File, error) {
	head := fmt.Sprintf("package snippet\n%s\n//line %s:%d\n%s\n", imports, s.path, max(1, s.line-2), s.given)
	code := fmt.Sprintf("\n//line %s:%d\n%s\n", s.path, s.line, s.code)
	if file, err := parser.ParseFile(c.files, "", head+code, 0); err == nil {
		return file, nil
	}
	return parser.ParseFile(c.files, "", head+"func _(ctx context.Context) error {"+code+"return nil }", 0)
}

// check returns a snippet's errors. A variable that only the surrounding text uses is not one.
func (c *compiler) check(s snippet) (problems []error) {
	file, err := c.parse(s, "")
	if err != nil {
		return []error{err}
	}
	imports := map[string]bool{}
	for _, name := range file.Unresolved {
		if path := c.paths[name.Name]; path != "" {
			imports[fmt.Sprintf("import %q\n", path)] = true
		}
	}
	for _, written := range file.Imports {
		delete(imports, "import "+written.Path.Value+"\n")
	}
	file = Must(c.parse(s, strings.Join(slices.Sorted(maps.Keys(imports)), "")))

	config := types.Config{Importer: c, Error: func(err error) {
		if !strings.Contains(err.Error(), "and not used") {
			problems = append(problems, err)
		}
	}}
	_, _ = config.Check("snippet", c.files, []*ast.File{file}, nil) // its error is the first of the problems
	return problems
}

func TestGoSnippetsCompile(t *testing.T) {
	var snippets []snippet
	// Reading every folder also tells the go command not to reuse this test's result once any package has changed.
	OK(filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case path == "README.md" || strings.HasPrefix(filepath.ToSlash(path), "docs/") && filepath.Ext(path) == ".md":
			snippets = append(snippets, findSnippets(path, string(Must(os.ReadFile(path))))...)
		}
		return nil
	}))
	if len(snippets) == 0 {
		t.Fatal("found no snippets")
	}

	c := newCompiler()
	for _, s := range snippets {
		for _, problem := range c.check(s) {
			t.Error(problem)
		}
	}

	for code, want := range map[string]string{
		"_ = data.Loader{Augment: true}": "page.md:3: cannot use true",
		"gpu.Open(\"first\")":            `page.md:3: cannot use "first"`,
		"func f() { missing() }":         "page.md:3: undefined: missing",
		"x := (":                         "expected operand",
	} {
		problems := c.check(findSnippets("page.md", "Text.\n```go\n"+code+"\n```\n")[0])
		if !strings.Contains(fmt.Sprint(problems), want) {
			t.Errorf("%s: got %v, want %s", code, problems, want)
		}
	}
}
