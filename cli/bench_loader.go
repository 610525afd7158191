package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/vision"
)

// benchLoaderCommand holds the flags of gaggle bench loader.
type benchLoaderCommand struct {
	*app
	dataSpec   string
	loader     data.Loader
	loading    recipe.Loading
	augmenting recipe.Augmenting
	seconds    float64
}

func (a *app) benchLoader() *cobra.Command {
	c := &benchLoaderCommand{
		app:     a,
		loader:  data.Loader{Preprocess: vision.ImageNet(), BatchSize: 32},
		seconds: 3,
	}
	cmd := &cobra.Command{
		Use:   "loader --data D",
		Short: "Time the loading of augmented batches",
		Long: "Time the loading of batches for an ImageNet classifier: " +
			"reading, decoding, random crop and flip, and normalisation.\n" +
			"The first batch is not counted.",
		Example: "  gaggle bench loader --data shards/index.json --workers 2",
		Args:    arguments(),
		RunE:    a.action(c.run),
	}
	dataFlag(cmd, &c.dataSpec, "data", "the data")
	intFlag(cmd, &c.loader.BatchSize, "batch-size", 1, 1<<12, "rows in a batch")
	intFlag(cmd, &c.loader.Preprocess.Crop, "image-size", 1, 1<<10, "the side of a crop")
	floatFlag(cmd, &c.seconds, "seconds", "how long to measure")
	loadingFlags(cmd, &c.loading, usualWorkers)
	lanesFlag(cmd, &c.loader.Lanes)
	augmentFlags(cmd, &c.augmenting)
	a.sourceFlags(cmd)
	require(cmd, "data")
	return cmd
}

func (c *benchLoaderCommand) run(ctx context.Context, _ []string) error {
	d, err := c.openData(ctx, c.dataSpec, trainingImages)
	if err != nil {
		return err
	}
	defer d.Close()
	c.describeData(ctx, asData, d)

	loader := &c.loader
	loader.Dataset = d
	loader.Workers = c.loading.WorkersOr(d.Workers())
	loader.MaxSkips = c.loading.MaxSkips
	loader.Augment = c.augmenting.Chosen(true)
	loader.Preprocess.Reduce = true // as a new model has it
	loader.Preprocess.Resize = resizeFor(loader.Preprocess.Crop)
	images, took, err := timeLoader(ctx, loader, c.seconds)
	if err != nil {
		return err
	}

	c.display.Clear()
	rate := float64(images) / took.Seconds()
	result := fields{"images_per_s": rate, "images": images, "workers": loader.Workers}
	return c.print(result, "%d workers: %.0f images/s", loader.Workers, rate)
}

// resizeFor returns the short side that an image is scaled to before a crop, in ImageNet's ratio of 256 to 224.
func resizeFor(crop int) int { return crop * 8 / 7 }

// timeLoader loads batches for so many seconds, over as many epochs as that takes.
// The clock starts when the first batch arrives, and that batch is not counted.
func timeLoader(ctx context.Context, loader *data.Loader, seconds float64) (images int, took time.Duration, err error) {
	if loader.Dataset.Len() == 0 {
		return 0, 0, errNoSamples
	}
	var start time.Time
	for epoch := 0; ; epoch++ {
		for batch, err := range loader.Epoch(ctx, epoch) {
			if err != nil {
				return 0, 0, err
			}
			if start.IsZero() {
				start = time.Now()
				continue
			}
			images += len(batch.Labels)
			took = time.Since(start)
			if took.Seconds() > seconds {
				return images, took, nil
			}
		}
	}
}
