package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

// modelHelp explains the argument of loadModel.
const modelHelp = `MODEL is a model folder, or a name's folder in a registry, which means its live version;
hf://OWNER/NAME[@REVISION], a ResNet of timm or transformers, or a folder with such a model;
or a PyTorch checkpoint or safetensors file.`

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

// readModel loads a model that is to be used as it is, and says what it had to assume.
func (a *app) readModel(ctx context.Context, spec string) (*models.Model, error) {
	if dir, name := filepath.Split(spec); name == "model.safetensors" || name == "pytorch_model.bin" {
		for _, beside := range []string{"model.json", "config.json"} {
			if _, err := os.Stat(filepath.Join(dir, beside)); err == nil {
				return nil, fmt.Errorf("%s holds only weights: name its folder, whose %s says how to use them", spec, beside)
			}
		}
	}
	m, err := recipe.Weights{Init: spec, Reports: a.modelReports()}.Load(ctx, "")
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(spec); err == nil && !info.IsDir() {
		a.display.Printf("%s does not say how images are prepared, so the usual for a %s is assumed: %s. "+
			"gaggle models import takes flags to change that.", spec, m.Architecture.Name, preprocessText(m.Preprocess))
	}
	return m, nil
}

// modelReports returns the functions by which opening a model reports to the display.
func (a *app) modelReports() models.OpenConfig {
	return models.OpenConfig{Notice: withoutRepeats(a.notice), Progress: a.showFetch}
}

// preprocessText says in words how images are prepared.
func preprocessText(p vision.Preprocess) string {
	resize := fmt.Sprint("resize to ", p.Resize)
	if p.Squash {
		resize = fmt.Sprintf("squash to %d×%[1]d", p.Resize)
	}
	if p.Bicubic {
		resize += " (bicubic)"
	}
	return fmt.Sprintf("%s, crop to %d, mean %v, std %v", resize, p.Crop, p.Mean, p.Std)
}
