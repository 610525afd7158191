// Apidiff lists the changes to a module's public packages that could break a program, and fails if there are any.
//
//	apidiff OLD_FOLDER NEW_FOLDER
//
// It is a module of its own, so that users of the library do not depend on golang.org/x/exp and golang.org/x/tools.
package main

import (
	"fmt"
	"go/token"
	"go/types"
	"log"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"
)

const root = "github.com/gaggle-ml/gaggle"

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: apidiff OLD_FOLDER NEW_FOLDER")
	}
	before, err := load(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	after, err := load(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}

	broken := 0
	for _, change := range apidiff.ModuleChanges(&before.Module, &after.Module).Changes {
		if !change.Compatible && !exempt(change.Message, before, after) {
			fmt.Println(change.Message)
			broken++
		}
	}
	if broken > 0 {
		log.Fatalf("%s: incompatible changes: %d", after.Path, broken)
	}
	fmt.Printf("%s: compatible (packages: %d)\n", after.Path, len(before.Packages))
}

// An api is the packages of a module that another module can import.
type api struct {
	apidiff.Module
	// shorten replaces the names of the three internal types that may move and change, and of their public aliases,
	// with Device, Optimizer and Rule.
	shorten *strings.Replacer
}

func load(dir string) (*api, error) {
	config := &packages.Config{Dir: dir, Mode: packages.NeedName | packages.NeedTypes | packages.NeedModule}
	loaded, err := packages.Load(config, "./...", root+"/nn", root+"/optim")
	if err != nil {
		return nil, err
	}
	if packages.PrintErrors(loaded) > 0 {
		return nil, fmt.Errorf("%s does not build", dir)
	}

	a := new(api)
	scopes := map[string]*types.Scope{}
	for _, p := range loaded {
		scopes[p.PkgPath] = p.Types.Scope()
		internal := slices.Contains(strings.Split(p.PkgPath, "/"), "internal")
		exports := slices.ContainsFunc(p.Types.Scope().Names(), token.IsExported)
		if p.Module.Main && p.Name != "main" && !internal && exports {
			a.Path = p.Module.Path
			a.Packages = append(a.Packages, p.Types)
		}
	}
	if len(a.Packages) == 0 {
		return nil, fmt.Errorf("%s has no public package", dir)
	}

	device := scopes[root+"/nn"].Lookup("Device")
	optimizer := scopes[root+"/optim"].Lookup("Optimizer")
	if device == nil || optimizer == nil {
		return nil, fmt.Errorf("%s lacks nn.Device or optim.Optimizer", dir)
	}
	method := types.NewMethodSet(optimizer.Type()).Lookup(nil, "Rule")
	if method == nil || method.Type().(*types.Signature).Results().Len() == 0 {
		return nil, fmt.Errorf("in %s, optim.Optimizer has no method Rule that returns a rule", dir)
	}
	rule := method.Type().(*types.Signature).Results().At(0)

	var pairs []string
	for name, object := range map[string]types.Object{"Device": device, "Optimizer": optimizer, "Rule": rule} {
		if behind, ok := types.Unalias(object.Type()).(*types.Named); ok {
			pairs = append(pairs, behind.String(), name, object.Type().String(), name)
		}
	}
	a.shorten = strings.NewReplacer(pairs...)
	return a, nil
}

// exempt reports whether a change is only that of a type behind nn.Device, optim.Optimizer or Rule. A signature that
// mentions one of them must be the same in every other way.
func exempt(message string, before, after *api) bool {
	_, change, _ := strings.Cut(message, ": changed from ")
	from, to, found := strings.Cut(change, " to ")
	from, to = before.shorten.Replace(from), after.shorten.Replace(to)
	return found && from == to && mentionsExempt.MatchString(from)
}

var mentionsExempt = regexp.MustCompile(`(^|[^.\w])(Device|Optimizer|Rule)\b`)
