package cli

import (
	"context"
	"image/png"
	"io"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/picture"
	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/vision"
)

// showCommand holds the flags of gaggle data show.
type showCommand struct {
	*dataCommand
	loader     data.Loader
	augmenting recipe.Augmenting
}

func (c *dataCommand) show() *cobra.Command {
	// This mean and deviation leave pixels from 0 to 1, as picture.Sheet takes them.
	unnormalised := vision.Preprocess{Crop: 224, Mean: []float64{0, 0, 0}, Std: []float64{1, 1, 1}}
	s := &showCommand{dataCommand: c, loader: data.Loader{BatchSize: 32, Preprocess: unnormalised}}
	cmd := &cobra.Command{
		Use:     "show D -o PNG",
		Short:   "Draw the first training batch, cropped and flipped at random, with its labels",
		Example: "  gaggle data show photos -o batch.png",
		Args:    arguments("D"),
		RunE:    c.datasetAction(s.run),
	}
	c.outFlag(cmd, "PNG", "the picture to write")
	intFlag(cmd, &s.loader.BatchSize, "batch-size", 1, 256, "images on the sheet")
	intFlag(cmd, &s.loader.Preprocess.Crop, "image-size", 16, 512, "the side of each")
	lanesFlag(cmd, &s.loader.Lanes)
	cmd.Flags().Uint64Var(&s.loader.Seed, "seed", 0, "fixes the samples and their crops")
	cmd.Flags().BoolVar(&s.loader.NoShuffle, "no-shuffle", false, "keep the dataset's own order")
	augmentFlags(cmd, &s.augmenting)
	c.datasetFlags(cmd)
	return cmd
}

// run draws the first batch of epoch 0.
func (s *showCommand) run(ctx context.Context, d *source.Dataset) error {
	side := s.loader.Preprocess.Crop
	s.loader.Dataset = d
	s.loader.Augment = s.augmenting.Chosen(true)
	s.loader.Preprocess.Resize = resizeFor(side)

	for batch, err := range s.loader.Epoch(ctx, 0) {
		if err != nil {
			return err
		}
		var captions []string
		for _, label := range batch.Labels {
			captions = append(captions, classText(d.Labels(), label))
		}
		sheet, err := picture.Sheet(batch.Input, side, captions)
		if err != nil {
			return err
		}
		s.describeData(ctx, asData, d)
		return s.save(func(w io.Writer) error { return png.Encode(w, sheet) })
	}
	return errNoSamples
}
