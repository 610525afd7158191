package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/vision"
)

// predictCommand holds the flags of gaggle predict, and then the model.
type predictCommand struct {
	*app
	inputsFile, outputsFile, csvFile string
	top, threads                     int

	model *models.Model
}

func (a *app) predict() *cobra.Command {
	c := &predictCommand{app: a}
	cmd := &cobra.Command{
		Use:   "predict MODEL IMAGE|FOLDER… | --inputs FILE",
		Short: "Run a model on image files, or on named tensors",
		Long: `Run a model on JPEG, PNG, WebP, BMP, GIF, TIFF or Netpbm files, after its own preprocessing.
A classifier gives a class, and any other model its outputs, such as an embedding.
A folder means all images in and below it. A file that cannot be read is reported, and the others are still answered.
The exit status is then 1. Images are never inverted, and those of MNIST and Fashion-MNIST are light on dark.
The rows of --outputs are in the order printed, and --csv names the file of each.

With --inputs, run any model on named tensors, with no preprocessing. A lone array serves a lone input, whatever its
name. An array of another type is converted, if that keeps every value or only rounds floats.

` + modelHelp,
		Example: `  gaggle predict hf://google/vit-base-patch16-224 cat.jpg --top 5
  gaggle predict models/mnist photos --csv answers.csv
  gaggle predict hf://facebook/dinov2-small photos --outputs embeddings.npz
  gaggle predict encoder.onnx --inputs tokens.npz --outputs vectors.npz`,
		Args: c.checkArguments,
		RunE: a.action(c.run),
	}
	addFlag(cmd, &c.inputsFile, "inputs", "FILE",
		"the inputs by name, as .npz or .safetensors, or the only one, as .npy", parseInputsFile)
	addFlag(cmd, &c.outputsFile, "outputs", "FILE",
		"where to write the outputs, as .npz or .safetensors; each image is a row", parseOutputsFile)
	intFlag(cmd, &c.top, "top", 1, 1<<20, "give this many of the likeliest classes")
	addFlag(cmd, &c.csvFile, "csv", "FILE", "where to write each image's name and classes", parseCSVFile)
	a.modelFlags(cmd)
	a.deviceFlag(cmd)
	threadsFlag(cmd, &c.threads)
	return cmd
}

// checkArguments requires images, or else --inputs and no flag that is about images.
func (c *predictCommand) checkArguments(cmd *cobra.Command, args []string) error {
	if c.inputsFile == "" && len(args) == 1 {
		return errors.New("missing IMAGE…, or --inputs FILE for a model of tensors")
	}
	if c.inputsFile == "" {
		return arguments("MODEL", "IMAGE…")(cmd, args)
	}
	for _, name := range []string{"top", "csv", "labels", "image-size", "resize", "mean", "std", "bicubic", "squash"} {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s is for images, and not for --inputs", name)
		}
	}
	if len(args) > 1 {
		return errors.New("give images or --inputs, and not both")
	}
	return arguments("MODEL")(cmd, args)
}

func (c *predictCommand) run(ctx context.Context, args []string) (err error) {
	c.modelChoices.tensorsOnly = c.inputsFile != ""
	c.model, err = c.loadModel(ctx, args[0])
	if err != nil {
		return err
	}
	if c.inputsFile != "" {
		return c.runTensors(ctx)
	}
	if !c.model.TakesImages() {
		return fmt.Errorf("%s takes tensors, and not images%s: give them with --inputs, as gaggle models show lists them",
			args[0], whyNoImages(c.model.Net.Signature().Inputs))
	}
	if err := c.model.CheckClassifier(); err != nil && (c.top != 0 || c.csvFile != "" && c.outputsFile == "") {
		return fmt.Errorf("--top and --csv list classes, and %w; --outputs saves what it gives", err)
	}
	return c.runImages(ctx, args[1:])
}

// whyNoImages returns a remark on inputs that look like an image, or else "".
func whyNoImages(inputs []nn.Port) string {
	if len(inputs) != 1 || len(inputs[0].Shape) != 4 {
		return ""
	}
	return fmt.Sprintf(" (its input is %s, and images need float32 [batch, 1 or 3, side, side], "+
		"with a batch that is free or 1)", strings.ReplaceAll(portText(inputs[0]), "\t", " "))
}

// parseCSVFile is parseNewFile, but it spares an image, which "--csv *.png" would otherwise replace.
func parseCSVFile(text string) (string, error) {
	if _, err := parseNewFile(text); err != nil {
		return "", err
	}
	if info, err := os.Stat(text); err != nil || !info.Mode().IsRegular() {
		return text, nil
	}
	if old, _ := os.ReadFile(text); vision.IsImage(old) {
		return "", errors.New("that is an image, which would be overwritten")
	}
	return text, nil
}
