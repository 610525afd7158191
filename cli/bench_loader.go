package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/vision"
)

func (a *app) benchLoader() *cobra.Command {
	var spec string
	var load recipe.Loading
	var augmenting recipe.Augmenting
	loader, seconds := data.Loader{Preprocess: vision.ImageNet(), BatchSize: 32}, 3.0
	cmd := &cobra.Command{
		Use:     "loader --data D",
		Short:   "Time the loading of augmented batches",
		Long:    "Time the loading of batches for an ImageNet classifier: reading, decoding, random crop and flip, and normalisation.\nThe first batch is not counted.",
		Example: "  gaggle bench loader --data shards/index.json --workers 2",
		Args:    arguments(),
		RunE: a.action(func(ctx context.Context, _ []string) error {
			d, err := a.open(ctx, spec, trainingImages)
			if err != nil {
				return err
			}
			defer d.Close()
			loader.Dataset, loader.Workers, loader.MaxSkips, loader.Augment = d, load.WorkersOr(d.Workers()), load.MaxSkips, augmenting.Chosen(true)
			loader.Preprocess.Resize = loader.Preprocess.Crop * 8 / 7
			images, took, err := timeLoader(ctx, &loader, seconds)
			if err != nil {
				return err
			}
			a.display.Show("")
			rate := float64(images) / took.Seconds()
			return a.print(fields{"images_per_s": rate, "images": images, "workers": loader.Workers}, "%d workers: %.0f images/s", loader.Workers, rate)
		}),
	}
	dataFlag(cmd, &spec, "data", "the data")
	intFlag(cmd, &loader.BatchSize, "batch-size", 1, 1<<12, "rows in a batch")
	intFlag(cmd, &loader.Preprocess.Crop, "image-size", 1, 1<<10, "the side of a crop")
	rateFlag(cmd, &seconds, "seconds", "how long to measure")
	loadingFlags(cmd, &load, allCoresLoad)
	lanesFlag(cmd, &loader.Lanes)
	augmentFlags(cmd, &augmenting)
	a.sourceFlags(cmd)
	require(cmd, "data")
	return cmd
}

func timeLoader(ctx context.Context, l *data.Loader, seconds float64) (images int, took time.Duration, err error) {
	var start time.Time
	for epoch := 0; l.Dataset.Len() > 0; epoch++ {
		for batch, err := range l.Epoch(ctx, epoch) {
			if err != nil {
				return 0, 0, err
			}
			if start.IsZero() {
				start = time.Now()
				continue
			}
			if images, took = images+len(batch.Labels), time.Since(start); took.Seconds() > seconds {
				return images, took, nil
			}
		}
	}
	return 0, 0, errNoSamples
}
