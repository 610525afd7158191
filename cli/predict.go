package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/vision"
)

func (a *app) predict() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "predict MODEL IMAGE…",
		Short: "Classify image files",
		Long: `Classify JPEG, PNG, WebP, BMP, GIF or TIFF files, after the preprocessing that is stored with the model.
A file that cannot be read is reported, and the others are still classified.

` + modelHelp,
		Example: "  gaggle predict models/mnist boot.png shirt.jpg",
		Args:    arguments("MODEL", "IMAGE…"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			m, err := registry.Load(args[0])
			if err == nil {
				err = a.place(m.Net)
			}
			if err != nil {
				return err
			}
			var failure error // the latest, which is left for the exit message
			for _, file := range args[1:] {
				if ctx.Err() != nil {
					return ctx.Err()
				}
				p, err := predictFile(m, file)
				if err != nil {
					if failure != nil {
						a.display.Printf("gaggle: %v", failure)
					}
					failure = err
					continue
				}
				if err := a.print(fields{"file": file, "class": p.Class, "label": p.Label, "probability": p.Probability, "scores": p.Scores},
					"%s: %s, probability %.3f", file, className(&m.Info, p.Class), p.Probability); err != nil {
					return err
				}
			}
			return failure
		}),
	}
	a.deviceFlag(cmd)
	return cmd
}

func predictFile(m *models.Model, file string) (models.Prediction, error) {
	const maxFile = 512 << 20
	f, err := os.Open(file)
	if err != nil {
		return models.Prediction{}, err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxFile+1))
	if err != nil {
		return models.Prediction{}, err
	} else if len(content) > maxFile {
		return models.Prediction{}, fmt.Errorf("%s: an image file may take up to %d MiB", file, maxFile>>20)
	}
	var image vision.Image
	if err := vision.Decode(&image, content); err != nil {
		return models.Prediction{}, fmt.Errorf("%s: %w", file, err)
	}
	predictions, err := m.Predict(&image)
	if err != nil {
		return models.Prediction{}, fmt.Errorf("%s: %w", file, err)
	}
	return predictions[0], nil
}

// className gives a class's number, and its name if it has one.
func className(m *models.Info, class int) string {
	if class < len(m.Labels) {
		return fmt.Sprintf("%d (%s)", class, m.Labels[class])
	}
	return fmt.Sprint(class)
}
