package gaggle

import (
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
)

const module = "github.com/gaggle-ml/gaggle/"

// mayImport is the table in docs/architecture.md. A row covers its subpackages, and any row may import internal.
var mayImport = map[string]string{
	"tensor":      "",
	"internal":    "tensor",
	"dist":        "tensor",
	"objectstore": "",
	"vision":      "",
	"data":        "tensor vision objectstore",
	"nn":          "tensor",
	"optim":       "tensor",
	"onnx":        "tensor nn",
	"models":      "tensor vision nn onnx",
	"train":       "tensor dist vision data nn optim models",
	"quantize":    "tensor data nn models train",
	"tune":        "",
	"registry":    "models",
	"retrain":     "tensor vision data nn optim models train quantize tune registry",
	"serve":       "tensor vision nn models registry",
	"cli":         "tensor dist vision data nn optim models train quantize tune registry retrain serve",
	"cmd":         "cli",
	"python":      "tensor dist",
}

// programs are folders that may import anything, and that nothing in the table imports.
var programs = []string{"bench", "compat", "examples", "interop", "tools"}

// A pkg is a package of this module. Paths within the module are relative to it.
type pkg struct {
	path                 string
	imports, deps, files []string
}

func row(path string) string { return strings.Split(path, "/")[0] }

// product lists the packages of the library and the command. The tests' own kit is exempt from every rule.
var product = sync.OnceValue(func() (all []pkg) {
	const format = `{{.ImportPath}}|{{join .Imports " "}}|{{join .Deps " "}}|{{join .GoFiles " "}}`
	for line := range strings.Lines(string(Must(exec.Command("go", "list", "-f", format, "./...").Output()))) {
		columns := strings.Split(line, "|")
		path, below := strings.CutPrefix(columns[0], module)
		if !below || slices.Contains(programs, row(path)) || strings.HasPrefix(path, "internal/testkit") {
			continue
		}
		p := pkg{path: path, deps: strings.Fields(columns[2]), files: strings.Fields(columns[3])}
		for _, imported := range strings.Fields(columns[1]) {
			if own, ok := strings.CutPrefix(imported, module); ok {
				p.imports = append(p.imports, own)
			}
		}
		all = append(all, p)
	}
	return all
})

func TestImportsRunDownwards(t *testing.T) {
	for _, p := range product() {
		allowed, listed := mayImport[row(p.path)]
		if !listed {
			t.Errorf("%s has no row in the table", p.path)
		}
		rows := append(strings.Fields(allowed), row(p.path), "internal")
		for _, imported := range p.imports {
			if !slices.Contains(rows, row(imported)) || strings.HasPrefix(imported, "internal/testkit") {
				t.Errorf("%s imports %s", p.path, imported)
			}
		}
	}
}

// The root's internal/ is for what several packages share. One with a single user belongs under that user.
func TestInternalHoldsOnlyWhatIsShared(t *testing.T) {
	gpu := pkg{path: "gpu"} // a module of its own, which this Go may be too old to list
	for _, spec := range Must(parser.ParseFile(token.NewFileSet(), "gpu/gpu.go", nil, parser.ImportsOnly)).Imports {
		gpu.imports = append(gpu.imports, strings.TrimPrefix(Must(strconv.Unquote(spec.Path.Value)), module))
	}
	users := map[string]map[string]bool{}
	for _, p := range append(slices.Clone(product()), gpu) {
		for _, imported := range p.imports {
			if rest, ok := strings.CutPrefix(imported, "internal/"); ok && !strings.HasPrefix(p.path, "internal/"+row(rest)) {
				if users[row(rest)] == nil {
					users[row(rest)] = map[string]bool{}
				}
				users[row(rest)][row(p.path)] = true
			}
		}
	}
	folders := Must(os.ReadDir("internal"))
	if len(folders) > 12 {
		t.Errorf("internal/ has %d folders", len(folders))
	}
	for _, folder := range folders {
		if name := folder.Name(); name != "testkit" && len(users[name]) < 2 {
			t.Errorf("internal/%s is used only by %v", name, users[name])
		}
	}
}

// linkedOnlyBy gives, for a part of a heavy dependency's path, the packages that may link it besides the commands.
// Each covers its subpackages.
var linkedOnlyBy = map[string][]string{
	"spf13":                nil,
	"charm":                nil,
	module + "data/source": {"data/source"},
	"parquet":              {"data/source"},
	"minio":                {"data/source", "objectstore"},
	module + "objectstore": {"data/source", "objectstore"},
}

func TestLibraryUsersLinkLittle(t *testing.T) {
	for _, p := range product() {
		if row(p.path) == "cli" || row(p.path) == "cmd" {
			continue
		}
		covers := func(top string) bool { return strings.HasPrefix(p.path+"/", top+"/") }
		for _, dep := range p.deps {
			for part, allowed := range linkedOnlyBy {
				if strings.Contains(dep, part) && !slices.ContainsFunc(allowed, covers) {
					t.Errorf("%s links %s", p.path, dep)
				}
			}
			thirdParty := strings.Contains(row(dep), ".") && !strings.HasPrefix(dep, module) &&
				!strings.HasPrefix(dep, "golang.org/x/") && dep != "github.com/gofrs/flock"
			light := p.path == "dist" || p.path == "nn"
			if light && (thirdParty || dep == "net/http") {
				t.Errorf("%s links %s", p.path, dep)
			}
		}
	}
}

func TestOnlyModelsKnowsArchitecturesByName(t *testing.T) {
	for _, p := range product() {
		for _, file := range p.files {
			source := string(Must(os.ReadFile(filepath.Join(p.path, file))))
			for _, name := range models.Names() {
				if p.path != "models" && strings.Contains(source, strconv.Quote(name)) {
					t.Errorf("%s spells out %q: ask traits.Of", path.Join(p.path, file), name)
				}
			}
		}
	}
}
