package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// importCommand holds the flags of gaggle models import.
type importCommand struct {
	*modelsCommand
	weights      recipe.Weights
	images       recipe.Images
	architecture string // empty means that it is told from the weights
	labelsFile   string
	force        bool // --promote
}

func (c *modelsCommand) importModel() *cobra.Command {
	i := &importCommand{modelsCommand: c}
	cmd := &cobra.Command{
		Use:   "import MODEL --model-dir DIR",
		Short: "Store a model folder, PyTorch's weights or a published model as a new version",
		Long: `Store a model as a new version. It goes live if nothing is live, or with --promote.
Nothing in its files is ever run.

` + modelHelp,
		Example: `  gaggle models import trained --model-dir models --promote
  gaggle models import hf://timm/resnet50.a1_in1k --model-dir models
  gaggle models import resnet50.pth --model resnet50 --labels classes.txt --model-dir models`,
		Args: arguments("MODEL"),
		RunE: c.action(i.run),
	}
	c.registryFlags(cmd, nameByArchitecture)
	modelFlag(cmd, &i.architecture, "told from the weights")
	pathFlag(cmd, &i.labelsFile, "labels", "FILE", "the names of the classes: one a line, or a JSON list or object")
	imageFlags(cmd, &i.images)
	renameFlag(cmd, &i.weights)
	cmd.Flags().BoolVar(&i.force, "promote", false, "make it live even if another version is")
	return cmd
}

func (i *importCommand) run(ctx context.Context, args []string) error {
	path := args[0]
	m, err := i.readModel(ctx, path)
	if err != nil {
		return err
	}
	if err := m.Check(); err != nil {
		return fmt.Errorf("%s: on a blank image, %w", path, err)
	}

	name := nameFor(i.name, m.Architecture.Name)
	outcome, err := i.registry.Publish(ctx, name, m, registry.Rule{Force: i.force})
	if err != nil {
		return err
	}
	i.display.Printf("A %s with %d classes. Preprocessing: %s.",
		m.Architecture.Name, m.Architecture.Classes, preprocessText(m.Preprocess))
	return i.printState(name, outcome.Version, outcome.Promoted)
}

// readModel loads the weights at path, and gives them the preprocessing and the labels that the flags say.
func (i *importCommand) readModel(ctx context.Context, path string) (*models.Model, error) {
	i.weights.Init = path
	i.weights.Reports = i.modelReports()
	m, err := i.weights.Load(ctx, i.architecture)
	if err != nil {
		return nil, err
	}
	m, err = i.images.Apply(m)
	if err != nil {
		return nil, err
	}
	if i.labelsFile == "" {
		return m, nil
	}

	labels, err := recipe.ReadLabels(i.labelsFile)
	if err != nil {
		return nil, err
	}
	if len(labels) != m.Architecture.Classes {
		return nil, fmt.Errorf("%s names %d classes, and the model has %d",
			i.labelsFile, len(labels), m.Architecture.Classes)
	}
	m.Labels = labels
	return m, nil
}
