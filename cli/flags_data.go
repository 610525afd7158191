package cli

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

const dataHelp = `D is sample, mnist or fashion-mnist; a folder with a subfolder a class, or of IDX files; a wids index,
a tar or a pattern of tars such as 'part-{000..127}.tar', by path or URL; or an HDF5 file.`

func dataFlag(cmd *cobra.Command, p *string, name, usage string) {
	pathFlag(cmd, p, name, "D", usage)
	declare(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions([]string{"sample", "mnist", "fashion-mnist"}, cobra.ShellCompDirectiveDefault)))
}

// sourceFlags adds the flags that say how to read any dataset of a command.
func (a *app) sourceFlags(cmd *cobra.Command) {
	o, f := &a.sources, cmd.Flags()
	if cmd.Long == "" {
		cmd.Long = cmd.Short + "."
	}
	cmd.Long += "\n\n" + dataHelp
	sizeFlag(cmd, &o.Shards.CacheSize, "cache-size", "the most that fetched and unpacked shards may take on disk, such as 20GB (default 32GiB)")
	f.BoolVar(&o.Shards.AllowPipe, "allow-pipe", false, "run the shell command of a pipe: source")
	f.StringVar(&o.Fields.Image, "image-field", "", "the `FIELD` of a shard's samples that holds the image (default the first image)")
	f.StringVar(&o.Fields.Label, "label-field", "", "the `FIELD` that holds the class (default cls)")
	f.StringVar(&o.ImageKey, "image-key", "", "the `KEY` of an HDF5 file's images (default a usual one, such as images)")
	f.StringVar(&o.LabelKey, "label-key", "", "the `KEY` of its classes (default a usual one, such as labels)")
}

func sizeFlag(cmd *cobra.Command, p *int64, name, usage string) {
	addFlag(cmd, p, name, "SIZE", usage, parseSize)
}

var sizeText = regexp.MustCompile(`^([0-9.]+(?:e[0-9]+)?) *(?:([kmgt])(i?))?b?$`)

func parseSize(text string) (int64, error) {
	if m := sizeText.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); m != nil {
		n, err := strconv.ParseFloat(m[1], 64)
		unit := 1000.0
		if m[3] != "" {
			unit = 1024
		}
		if n *= math.Pow(unit, float64(strings.Index(" kmgt", m[2]))); err == nil && n >= 1 && n < 1<<62 {
			return int64(n), nil
		}
	}
	return 0, errors.New("expected a size such as 500MB or 20GiB")
}
