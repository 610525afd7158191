package cli

// This file has what the commands that use a registry share.

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/internal/engine/traits"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// defaultName is the name that a model of the default architecture is published under.
var defaultName = nameFor("", models.Default)

// nameByArchitecture describes the default of --name, for the commands that publish.
var nameByArchitecture = defaultName + " for convnet, or else the architecture's"

// nameFor returns the name that a model is published under: the one that was given, or else its architecture's.
func nameFor(name, architecture string) string {
	if name != "" {
		return name
	}
	return traits.Of(models.Architecture{Name: architecture}).ServedAs
}

// registryFlag adds a required --model-dir.
func registryFlag(cmd *cobra.Command, r *registry.Registry) {
	modelDirFlag(cmd, r)
	require(cmd, "model-dir")
}

// modelDirFlag adds --model-dir. It refuses a URL, which would become a folder called "s3:".
func modelDirFlag(cmd *cobra.Command, r *registry.Registry) {
	checkedPathFlag(cmd, &r.Dir, "model-dir", "DIR", "the registry's folder", func(text string) (string, error) {
		if remote.IsURL(text) {
			return "", errors.New("expected a folder: only gaggle serve reads a URL, which gaggle models push fills")
		}
		return parsePath(text)
	})
}

// nameFlag adds --name. byDefault is only for the help.
func nameFlag(cmd *cobra.Command, p *string, byDefault string) {
	usage := "the model's name in the registry and in its URL (default " + byDefault + ")"
	addFlag(cmd, p, "name", "NAME", usage, func(text string) (string, error) {
		return text, registry.CheckName(text)
	})
}

// registryNames returns the names in a registry. It refuses a model's folder and a name's folder, which would
// otherwise look like an empty registry.
func registryNames(r registry.Registry) ([]string, error) {
	names, err := r.Names()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the registry %s does not exist: gaggle tune or gaggle models import makes it", r.Dir)
	}
	if err != nil || len(names) > 0 {
		return names, err
	}

	if isNameDir(r.Dir) {
		return nil, fmt.Errorf("%s is one name in a registry: give --model-dir the folder above it", r.Dir)
	}
	if _, err := models.ReadInfo(r.Dir); err == nil {
		return nil, fmt.Errorf("%s is a model folder, not a registry: gaggle models import puts it in one", r.Dir)
	}
	return nil, nil
}

// isNameDir reports whether dir is the folder of a name in a registry, with a live version.
func isNameDir(dir string) bool {
	dir, _ = filepath.Abs(dir)
	parent := registry.Registry{Dir: filepath.Dir(dir)}
	_, err := parent.Live(filepath.Base(dir))
	return err == nil
}

// storedAccuracy returns the accuracy that a model records, as a value for JSON: a float64, or nil if it has none.
func storedAccuracy(info *models.Info) any {
	if accuracy, ok := info.Metrics["accuracy"]; ok {
		return accuracy
	}
	return nil
}
