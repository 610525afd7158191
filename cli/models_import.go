package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// An importing holds the flags of models import.
type importing struct {
	recipe.Weights
	recipe.Images
	architecture, labels string
}

func (c *modelsCommand) importModel() *cobra.Command {
	var i importing
	var promote bool
	cmd := c.withFlags(defaultName+" for convnet, or else the architecture's", &cobra.Command{
		Use:   "import PATH --model-dir DIR",
		Short: "Store a model folder or PyTorch's weights as a new version",
		Long: `Store a model folder, a checkpoint from torch.save or a safetensors file as a new version.
It goes live if nothing is live, or with --promote. Nothing in the file is ever run.`,
		Example: `  gaggle models import trained --model-dir models --promote
  gaggle models import resnet50.pth --model resnet50 --labels classes.txt --model-dir models`,
		Args: arguments("PATH"),
		RunE: c.action(func(ctx context.Context, args []string) error {
			i.Init = args[0]
			m, err := i.model()
			if err != nil {
				return err
			}
			if err := m.Check(); err != nil {
				return fmt.Errorf("%s: on a blank image, %w", i.Init, err)
			}
			c.name = nameFor(c.name, m.Architecture.Name)
			o, err := c.Publish(ctx, c.name, m, registry.Rule{Force: promote})
			if err != nil {
				return err
			}
			p := m.Preprocess
			c.display.Printf("A %s with %d classes. Preprocessing: resize to %d, crop to %d, mean %v, std %v.",
				m.Architecture.Name, m.Architecture.Classes, p.Resize, p.Crop, p.Mean, p.Std)
			return c.report(o.Version, o.Promoted)
		}),
	})
	modelFlag(cmd, &i.architecture, "told from the weights")
	pathFlag(cmd, &i.labels, "labels", "FILE", "the names of the classes: one a line, or a JSON list or object")
	imageFlags(cmd, &i.Images)
	renameFlag(cmd, &i.Weights)
	cmd.Flags().BoolVar(&promote, "promote", false, "make it live even if another version is")
	return cmd
}

func (i *importing) model() (*models.Model, error) {
	loaded, err := i.Load(i.architecture)
	if err != nil {
		return nil, err
	}
	m, err := i.Apply(loaded)
	if err != nil || i.labels == "" {
		return m, err
	}
	if m.Labels, err = recipe.ReadLabels(i.labels); err == nil && len(m.Labels) != m.Architecture.Classes {
		err = fmt.Errorf("%s names %d classes, and the model has %d", i.labels, len(m.Labels), m.Architecture.Classes)
	}
	return m, err
}
