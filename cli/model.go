package cli

// This file opens the argument MODEL.

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/file/modelfile"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/internal/remote/hub"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

// modelHelp explains the argument of loadModel.
const modelHelp = `MODEL is an ONNX file; a model folder, or a name's folder in a registry, for its live version;
hf://OWNER/NAME[@REVISION], a model of timm or transformers, or a folder with such a model;
or a PyTorch checkpoint or safetensors file. A file or a model's folder may be a URL, such as s3://BUCKET/model.`

// modelChoices say how to open a MODEL, and take the place of what it says itself.
type modelChoices struct {
	weights      recipe.Weights // only its Renames are set
	architecture string         // empty means that it is told from the weights
	images       recipe.Images
	labelsFile   string
	tensorsOnly  bool // no image will be prepared, so what is assumed about that goes unsaid
	described    bool // modelText will be printed, so a notice need not list what is assumed
}

// modelFlags adds the flags for the preprocessing and the labels of a MODEL.
func (a *app) modelFlags(cmd *cobra.Command) {
	c := &a.modelChoices
	pathFlag(cmd, &c.labelsFile, "labels", "FILE", "the names of the classes: one a line, or a JSON list or object")
	imageFlags(cmd, &c.images)
	cmd.Flags().BoolVar(&c.images.Bicubic, "bicubic", false, "resize with the bicubic filter, and not the bilinear one")
	cmd.Flags().BoolVar(&c.images.Squash, "squash", false, "resize both sides of an image, whatever its proportions")
}

// loadModel loads a model onto the device that --device names.
func (a *app) loadModel(ctx context.Context, spec string) (*models.Model, error) {
	m, err := a.readModel(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err := a.moveToDevice(m.Net); err != nil {
		return nil, err
	}
	return m, nil
}

// readModel is openModel, but it refuses a file of weights that has been parted from its folder's description.
func (a *app) readModel(ctx context.Context, spec string) (*models.Model, error) {
	if dir, name := filepath.Split(spec); name == "model.safetensors" || name == "pytorch_model.bin" {
		for _, beside := range []string{"model.json", "config.json"} {
			if _, err := os.Stat(filepath.Join(dir, beside)); err == nil {
				return nil, fmt.Errorf("%s holds only weights: name its folder, whose %s says how to use them",
					spec, beside)
			}
		}
	}
	return a.openModel(ctx, spec)
}

// openModel reads a model, gives it the preprocessing and the labels that the flags say, and says what it assumed.
func (a *app) openModel(ctx context.Context, spec string) (*models.Model, error) {
	c := a.modelChoices
	var labels []string
	var err error
	if c.labelsFile != "" {
		labels, err = recipe.ReadLabels(c.labelsFile)
		if err != nil {
			return nil, err
		}
	}

	c.weights.Init = spec
	c.weights.Reports = a.modelReports()
	c.weights.Reports.Preprocess = c.images.Given()
	c.weights.Reports.Labels = labels
	if _, err := os.Stat(spec); err == nil && c.tensorsOnly { // a download has other things to say
		c.weights.Reports.Notice = nil
	}
	m, err := c.weights.Load(ctx, c.architecture)
	if err != nil {
		return nil, err
	}
	m, err = c.images.Apply(m)
	if err != nil || c.labelsFile == "" {
		return m, err
	}

	if err := m.CheckClassifier(); err != nil {
		return nil, fmt.Errorf("--labels: %w", err)
	}
	m.Labels = nil
	if m.ClassCount() > m.Architecture.Classes {
		labels = classes.OfLogit(labels)
	}
	if len(labels) != m.ClassCount() {
		return nil, fmt.Errorf("%s names %d classes, and the model has %d", c.labelsFile, len(labels), m.ClassCount())
	}
	m.Labels = labels
	return m, nil
}

// modelReports returns the functions by which opening a model reports to the display.
func (a *app) modelReports() models.OpenConfig {
	said := map[string]bool{}
	notice := func(text string) {
		if said[text] {
			return
		}
		said[text] = true
		if a.modelChoices.described && strings.HasPrefix(text, modelfile.Assumed) {
			text = modelfile.Assumed + " where no flag gives it."
		}
		a.notice(text)
	}
	return models.OpenConfig{Notice: notice, Progress: a.showFetch}
}

// nameAfter returns the name of a model's folder or repository, or that of its file without the extension.
func nameAfter(spec string) string {
	info, err := os.Stat(spec)
	if err != nil { // it is on the Hub, or behind a URL
		address := remote.Redact(spec)
		if hub.IsModel(spec) {
			address, _, _ = strings.Cut(address, "@")
			return path.Base(address)
		}
		return modelfile.TrimExtension(path.Base(address))
	}
	absolute, _ := filepath.Abs(spec) // so that "." has a name
	name := filepath.Base(absolute)
	if info.IsDir() {
		return name
	}
	return strings.TrimSuffix(name, filepath.Ext(name))
}

// modelText says in words what a model is, and how it prepares any images.
func modelText(m *models.Info) string {
	text := "Architecture: " + m.Architecture.Name
	switch m.Kind {
	case models.TensorModel:
		return text + ", from tensors to tensors."
	case models.ImageModel:
		text += ", from an image to tensors."
	default:
		text += fmt.Sprintf(", a classifier of %d classes.", m.ClassCount())
		if m.ClassCount() > m.Architecture.Classes {
			text += " The sigmoid of its one logit is the probability of class 1."
		}
	}
	return text + " Preprocessing: " + preprocessText(m.Preprocess) + "."
}

// preprocessText says in words how images are prepared.
func preprocessText(p vision.Preprocess) string {
	if p.Resize == 0 {
		p.Resize = p.Crop
	}
	resize := fmt.Sprint("resize to ", p.Resize)
	if p.Squash {
		resize = fmt.Sprintf("squash to %d×%[1]d", p.Resize)
	}
	if p.Bicubic {
		resize += " (bicubic)"
	}
	if !p.Squash || p.Resize != p.Crop {
		resize += fmt.Sprint(", crop to ", p.Crop)
	}
	return fmt.Sprintf("%s, mean %v, std %v", resize, p.Mean, p.Std)
}
