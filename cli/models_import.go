package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/internal/remote/hub"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// importCommand holds the flags of gaggle models import.
type importCommand struct {
	*modelsCommand
	force bool // --promote
}

func (c *modelsCommand) importModel() *cobra.Command {
	i := &importCommand{modelsCommand: c}
	cmd := &cobra.Command{
		Use:   "import MODEL --model-dir DIR",
		Short: "Store an ONNX file, a model folder, PyTorch's weights or a published model as a new version",
		Long: `Store a model as a new version. It goes live if nothing is live, or with --promote unless the name is pinned.
Nothing in its files is ever run as a program.

` + modelHelp,
		Example: `  gaggle models import trained --model-dir models --promote
  gaggle models import encoder.onnx --model-dir models
  gaggle models import hf://timm/resnet50.a1_in1k --model-dir models
  gaggle models import resnet50.pth --model resnet50 --labels classes.txt --model-dir models`,
		Args: arguments("MODEL"),
		RunE: c.action(i.run),
	}
	c.registryFlags(cmd, "an ONNX file's or a published model's, "+nameByArchitecture)
	modelFlag(cmd, &c.modelChoices.architecture, "told from the weights")
	c.modelFlags(cmd)
	renameFlag(cmd, &c.modelChoices.weights)
	cmd.Flags().BoolVar(&i.force, "promote", false, "make it live even if another version is")
	return cmd
}

func (i *importCommand) run(ctx context.Context, args []string) error {
	spec := args[0]
	i.modelChoices.described = true
	m, err := i.openModel(ctx, spec)
	if err != nil {
		return err
	}
	name := i.nameOf(m, spec)
	if err := registry.CheckName(name); err != nil {
		return usagef("%w; give another with --name", err)
	}
	if err := m.Check(); err != nil {
		return fmt.Errorf("%s: on a blank input, %w", remote.Redact(spec), err)
	}

	outcome, err := i.registry.Publish(ctx, name, m, registry.Rule{Force: i.force})
	if err != nil {
		return err
	}
	i.notice(modelText(&m.Info))
	if i.force && !outcome.Promoted {
		i.display.Printf("It was not promoted, since %s. gaggle models promote %d does that by hand.",
			strings.Join(outcome.Reasons(), "; "), outcome.Version)
	}
	return i.printState(name, outcome.Version, outcome.Promoted)
}

// nameOf returns the name to store a model under. An ONNX file and a published model have the name that
// gaggle serve gives them, since their architecture does not tell one from another.
func (i *importCommand) nameOf(m *models.Model, spec string) string {
	published := hub.IsModel(spec) || recipe.IsLibraryFolder(spec)
	if i.name == "" && (published || m.Architecture.Name == "onnx") {
		return nameAfter(spec)
	}
	return nameFor(i.name, m.Architecture.Name)
}
