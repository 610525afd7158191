package cli

// This file has the flags that name a dataset, and say how to read it and to prepare its images.

import (
	"errors"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
)

const dataHelp = `D is sample, mnist or fashion-mnist; a folder with a subfolder a class, or a tar or zip of one;
a CSV, TSV or JSON Lines table of files and labels; Parquet; a wids index, a tar or a pattern of tars such as
'part-{000..127}.tar'; a folder of IDX files; or an HDF5 file. Shards, archives and Parquet may be URLs.

Subfolders or files that are named train, val or test are splits. Training reads the first, and scoring reads the
second, or else the third.`

// dataFlag adds a flag that names a dataset. A shell completes it with the built-in ones, and with files.
func dataFlag(cmd *cobra.Command, p *string, name, usage string) {
	pathFlag(cmd, p, name, "D", usage)
	builtin := []string{"sample", "mnist", "fashion-mnist"}
	must(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(builtin, cobra.ShellCompDirectiveDefault)))
}

// sourceFlags adds the flags that say how to read any dataset of a command, and explains D in its help.
func (a *app) sourceFlags(cmd *cobra.Command) {
	if cmd.Long == "" {
		cmd.Long = cmd.Short + "."
	}
	cmd.Long += "\n\n" + dataHelp

	config := &a.sources
	flags := cmd.Flags()
	sizeFlag(cmd, &config.Shards.CacheSize, "cache-size",
		"the most that fetched and unpacked shards may take on disk, such as 20GB (default 32GiB)")
	flags.BoolVar(&config.Shards.AllowPipe, "allow-pipe", false, "run the shell command of a pipe: source")
	flags.StringVar(&config.Split, "split", "", "the `NAME` of the split to read, or all for the whole; --val ignores it")
	flags.StringVar(&config.Fields.Image, "image-field", "",
		"the `FIELD` of a shard, or the column, that holds the image (default the first image, or a usual column)")
	flags.StringVar(&config.Fields.Label, "label-field", "",
		"where the class is: a column (default label), or a shard's json:KEY or `FIELD` (default cls)")
	flags.StringVar(&config.ImageKey, "image-key", "",
		"the `KEY` of an HDF5 file's images (default a usual one, such as images)")
	flags.StringVar(&config.LabelKey, "label-key", "", "the `KEY` of its classes (default a usual one, such as labels)")
}

// usualWorkers describes the default of --workers, for every command but tune.
const usualWorkers = "all cores, or 0 for IDX files"

// loadingFlags adds --workers and --max-skips. defaultWorkers is only for the help.
func loadingFlags(cmd *cobra.Command, l *recipe.Loading, defaultWorkers string) {
	usage := "goroutines that load batches ahead, which never change them (default " + defaultWorkers + ")"
	addFlag(cmd, &l.Workers, "workers", "int", usage, func(text string) (*int, error) {
		n, err := parseInt(text, 0, 1<<10)
		return &n, err
	})
	intFlag(cmd, &l.MaxSkips, "max-skips", 0, math.MaxInt32,
		"how many damaged samples a pass over the data may leave out (default none)")
}

// lanesFlag adds --lanes, with its default.
func lanesFlag(cmd *cobra.Command, p *int) {
	*p = 16
	intFlag(cmd, p, "lanes", 1, 1<<20, "how many shards a batch mixes")
}

// imageFlags adds the flags that change a model's preprocessing.
func imageFlags(cmd *cobra.Command, images *recipe.Images) {
	intFlag(cmd, &images.Crop, "image-size", 1, 1<<13,
		"the side of the model's input, if it is free; also --crop (default 224)")
	intFlag(cmd, &images.Resize, "resize", 1, 1<<13,
		"scale an image's short side to this, before its centre is cropped (default in proportion to --image-size)")

	const perChannel = " of the channels `R,G,B` or one for all, on a scale of 0 to 1 " +
		"(default the model's own, or ImageNet's)"
	cmd.Flags().Func("mean", "the mean"+perChannel, func(text string) (err error) {
		images.Mean, err = parseMean(text)
		return err
	})
	cmd.Flags().Func("std", "the std"+perChannel, func(text string) (err error) {
		images.Std, err = parseNumbers(text)
		return err
	})
}

// parseMean parses the channels' means, and refuses those on a scale of 0 to 255.
func parseMean(text string) ([]float64, error) {
	mean, err := parseNumbers(text)
	if err != nil {
		return nil, err
	}
	if slices.Max(mean) > 1 {
		return nil, errors.New("pixels go from 0 to 1 here, so divide the mean and the deviation by 255")
	}
	return mean, nil
}

// augmentFlags adds the flags for random crops and flips.
func augmentFlags(cmd *cobra.Command, a *recipe.Augmenting) {
	flags := cmd.Flags()
	flags.BoolVar(&a.Augment, "augment", false, "crop and flip at random (the default for built-in models but convnet)")
	flags.BoolVar(&a.NoAugment, "no-augment", false, "resize and crop the centre, as for prediction")
	pairFlag(cmd, &a.Crop.Scale, "crop-scale",
		"the range `LOW,HIGH` of the share of an image's area in a random crop (default 0.08,1)")
	pairFlag(cmd, &a.Crop.Ratio, "crop-ratio",
		"the range `LOW,HIGH` of a random crop's width over its height (default 0.75,1.333)")
	flags.BoolVar(&a.NoFlip, "no-flip", false, "crop at random, but never flip")
	for _, name := range []string{"augment", "crop-scale", "crop-ratio"} {
		cmd.MarkFlagsMutuallyExclusive("no-augment", name)
	}
}
