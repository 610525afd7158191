package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

// maxImageFile is the most bytes that predict reads of a file.
const maxImageFile = 512 << 20

func (a *app) predict() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "predict MODEL IMAGE…",
		Short: "Classify image files",
		Long: `Classify JPEG, PNG, WebP, BMP, GIF or TIFF files, after the preprocessing that is stored with the model.
A file that cannot be read is reported, and the others are still classified.

` + modelHelp,
		Example: "  gaggle predict models/mnist boot.png shirt.jpg\n  gaggle predict hf://microsoft/resnet-50 cat.jpg",
		Args:    arguments("MODEL", "IMAGE…"),
		RunE:    a.action(a.runPredict),
	}
	a.deviceFlag(cmd)
	return cmd
}

func (a *app) runPredict(ctx context.Context, args []string) error {
	m, err := a.loadModel(ctx, args[0])
	if err != nil {
		return err
	}

	// Main reports the error that is returned. So that none is reported twice, each waits here until the next one.
	var lastFailure error
	for _, file := range args[1:] {
		if err := ctx.Err(); err != nil {
			return err
		}
		p, err := predictFile(m, file)
		if err != nil {
			if lastFailure != nil {
				a.display.Printf("gaggle: %v", lastFailure)
			}
			lastFailure = err
			continue
		}

		line := fields{"file": file, "class": p.Class, "label": p.Label, "probability": p.Probability, "scores": p.Scores}
		err = a.print(line, "%s: %s, probability %.3f", file, classText(m.Labels, p.Class), p.Probability)
		if err != nil {
			return err
		}
	}
	return lastFailure
}

func predictFile(m *models.Model, file string) (models.Prediction, error) {
	image, err := readImage(file)
	if err != nil {
		return models.Prediction{}, err
	}
	predictions, err := m.Predict(image)
	if err != nil {
		return models.Prediction{}, fmt.Errorf("%s: %w", file, err)
	}
	return predictions[0], nil
}

func readImage(file string) (*vision.Image, error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxImageFile+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxImageFile {
		return nil, fmt.Errorf("%s: an image file may take up to %d MiB", file, maxImageFile>>20)
	}

	var image vision.Image
	if err := vision.Decode(&image, content); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return &image, nil
}
