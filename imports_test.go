package gaggle

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

const module = "github.com/gaggle-ml/gaggle/"

// mayImport is the table in docs/architecture.md. A row covers its subpackages, and what they reach through internal ones.
var mayImport = map[string]string{
	"tensor":   "",
	"dist":     "tensor",
	"vision":   "",
	"data":     "tensor vision",
	"nn":       "tensor",
	"optim":    "tensor",
	"models":   "nn vision tensor",
	"train":    "tensor dist data vision nn optim models",
	"tune":     "",
	"registry": "models",
	"serve":    "registry models nn vision tensor",
}

var notLibrary = []string{"internal", "cli", "tools", "cmd", "bench", "interop", "compat", "examples", "python"}

func row(pkg string) string { return strings.Split(strings.TrimPrefix(pkg, module), "/")[0] }

// list returns a field of each package below the root.
func list(field string) map[string][]string {
	all := map[string][]string{}
	for line := range strings.Lines(string(Must(exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...").Output()))) {
		if words := strings.Fields(line); strings.HasPrefix(words[0], module) {
			all[words[0]] = words[1:]
		}
	}
	return all
}

func TestImportTable(t *testing.T) {
	imports := list("Imports")
	for pkg, reached := range imports {
		allowed, listed := mayImport[row(pkg)]
		if !listed {
			if !slices.Contains(notLibrary, row(pkg)) {
				t.Errorf("%s has no row in the table", pkg)
			}
			continue
		}
		for reached = slices.Clone(reached); len(reached) > 0; reached = reached[1:] {
			switch next := reached[0]; {
			case !strings.HasPrefix(next, module) || row(next) == row(pkg):
			case row(next) == "internal":
				reached = append(reached, imports[next]...)
			case !slices.Contains(strings.Fields(allowed), row(next)):
				t.Errorf("%s imports %s", pkg, next)
			}
		}
	}
}

func TestLibraryUsersLinkLittle(t *testing.T) {
	for pkg, deps := range list("Deps") {
		if _, library := mayImport[row(pkg)]; !library {
			continue
		}
		for _, dep := range deps {
			commandOnly := dep == module+"cli/internal/source" || strings.Contains(dep, "spf13") || strings.Contains(dep, "charm")
			outside := strings.Contains(strings.Split(dep, "/")[0], ".") && !strings.HasPrefix(dep, module) &&
				!strings.HasPrefix(dep, "golang.org/x/") && dep != "github.com/gofrs/flock"
			if light := pkg == module+"dist" || pkg == module+"nn"; commandOnly || light && (outside || dep == "net/http") {
				t.Errorf("%s links %s", pkg, dep)
			}
		}
	}
}
