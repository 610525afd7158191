package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/tensor/hdf5"
	"github.com/gaggle-ml/gaggle/tensor/npy"
)

var errNoSamples = errors.New("the data has no samples")

// A dataCommand is a command on a dataset.
type dataCommand struct {
	*app
	test bool
	out  string
}

func (a *app) data() *cobra.Command {
	c := &dataCommand{app: a}
	return group(&cobra.Command{
		Use:     "data",
		Short:   "List, check, pack, index and picture datasets",
		Example: "  gaggle data pack photos --out shards\n  gaggle data check shards/index.json",
	}, c.list(), c.get(), c.check(), c.pack(), c.index(), c.show(), c.order())
}

func (c *dataCommand) withFlags(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&c.test, "test", false, "read the test images, where the data keeps them apart")
	c.sourceFlags(cmd)
	return cmd
}

func (c *dataCommand) outFlag(cmd *cobra.Command, kind, usage string) {
	cmd.Flags().VarP(checked[string]{&c.out, kind, parsePath}, "out", "o", usage)
	require(cmd, "out")
}

// onSource is the action of a command whose first argument is a dataset.
func (c *dataCommand) onSource(run func(ctx context.Context, d *source.Dataset) error) func(*cobra.Command, []string) error {
	return c.action(func(ctx context.Context, args []string) error { return c.with(ctx, args[0], run) })
}

func (c *dataCommand) with(ctx context.Context, spec string, run func(context.Context, *source.Dataset) error) error {
	d, err := c.open(ctx, spec, c.test)
	if err != nil {
		return err
	}
	defer d.Close()
	return run(ctx, d)
}

func isHDF5(spec string) bool {
	kind, _ := source.KindOf(spec)
	return kind == source.HDF5
}

func (c *dataCommand) list() *cobra.Command {
	limit := 0
	cmd := &cobra.Command{
		Use:     "ls D",
		Short:   "List the samples and the sizes of their fields, or the arrays of an HDF5 file",
		Example: "  gaggle data ls shards/index.json --limit 5",
		Args:    arguments("D"),
		RunE: c.action(func(ctx context.Context, args []string) error {
			if isHDF5(args[0]) {
				return c.listArrays(args[0], limit)
			}
			return c.with(ctx, args[0], func(ctx context.Context, d *source.Dataset) error { return c.listSamples(ctx, d, limit) })
		}),
	}
	intFlag(cmd, &limit, "limit", 1, math.MaxInt, "list only the first samples (default all)")
	return c.withFlags(cmd)
}

func (c *dataCommand) listSamples(ctx context.Context, d *source.Dataset, limit int) error {
	for sample, err := range d.Samples(ctx) {
		sizes, text := map[string]int{}, []string{sample.Key}
		line := fields{"key": sample.Key, "fields": sizes}
		switch {
		case errors.Is(err, data.ErrDamaged):
			line["error"], text = err.Error(), append(text, "cannot be read: "+err.Error())
		case err != nil:
			return err
		default:
			for _, f := range sample.Fields {
				sizes[f.Name], text = len(f.Data), append(text, fmt.Sprintf("%s (%d B)", f.Name, len(f.Data)))
			}
		}
		if err := c.print(line, "%s", strings.Join(text, "  ")); err != nil {
			return err
		}
		if limit--; limit == 0 {
			break
		}
	}
	return nil
}

func (c *dataCommand) listArrays(path string, limit int) error {
	f, err := hdf5.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	entries, err := f.List()
	if limit > 0 {
		entries = entries[:min(limit, len(entries))]
	}
	for _, e := range entries {
		line := fields{"key": e.Key, "dtype": nil, "shape": append([]int{}, e.Shape...)}
		text := fmt.Sprintf("%v%v", e.DType, e.Shape)
		if e.DType != 0 {
			line["dtype"] = e.DType.String()
		}
		if e.Unsupported != nil {
			line["error"], text = e.Unsupported.Error(), "cannot be read: "+e.Unsupported.Error()
		}
		if err := c.print(line, "%s  %s", e.Key, text); err != nil {
			return err
		}
	}
	return err
}

func (c *dataCommand) get() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "get D NAME -o FILE",
		Short:   "Save a sample's KEY.FIELD as it is, or an HDF5 array as .npy",
		Example: "  gaggle data get sample 00000006.png -o shoe.png\n  gaggle data get digits.h5 train_data -o train.npy",
		Args:    arguments("D", "NAME"),
		RunE: c.action(func(ctx context.Context, args []string) error {
			if isHDF5(args[0]) {
				return c.getArray(args[0], args[1])
			}
			return c.with(ctx, args[0], func(ctx context.Context, d *source.Dataset) error { return c.getField(ctx, d, args[1]) })
		}),
	}
	c.outFlag(cmd, "FILE", "the file to write, or - for standard output")
	return c.withFlags(cmd)
}

func (c *dataCommand) getField(ctx context.Context, d *source.Dataset, name string) error {
	var near []string // the fields of a sample with the right key
	for sample, err := range d.Samples(ctx) {
		field, ok := strings.CutPrefix(name+".", sample.Key+".")
		if err != nil && (ok || !errors.Is(err, data.ErrDamaged)) {
			return err
		}
		if ok {
			for _, f := range sample.Fields {
				if strings.EqualFold(f.Name+".", field) {
					return c.save(func(w io.Writer) error { _, err := w.Write(f.Data); return err })
				}
				near = append(near, sample.Key+"."+f.Name)
			}
		}
	}
	if near != nil {
		return fmt.Errorf("%s has no %s, but it has %s", d, name, strings.Join(near, ", "))
	}
	return fmt.Errorf("%s has no %s: expected KEY.FIELD, as gaggle data ls lists them", d, name)
}

func (c *dataCommand) getArray(path, key string) error {
	f, err := hdf5.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	array, err := f.Array(key)
	if err != nil {
		return err
	}
	t, err := array.Read()
	if err != nil {
		return err
	}
	return c.save(func(w io.Writer) error { return npy.Write(w, t) })
}

// save writes the file that --out names.
func (c *dataCommand) save(write func(io.Writer) error) error {
	if c.display.Show(""); c.out == "-" {
		return write(c.stdout)
	}
	if err := atomicfile.Write(c.out, write); err != nil {
		return err
	}
	return c.print(fields{"file": c.out}, "Saved %s.", c.out)
}

func (c *dataCommand) check() *cobra.Command {
	return c.withFlags(&cobra.Command{
		Use:     "check D",
		Short:   "Read and decode every sample, and list each problem",
		Long:    "Read and decode every sample, and list each problem by shard and member. The exit status is 1 if there is any.",
		Example: "  gaggle data check 'shards/part-{000..127}.tar'",
		Args:    arguments("D"),
		RunE: c.action(func(ctx context.Context, args []string) error {
			problems := 0
			var printErr error
			samples, err := source.Check(ctx, args[0], c.sourceConfig(c.test), func(p wds.Problem) {
				problems++
				c.display.Show("")
				place := strings.TrimSuffix(p.Shard+": "+p.Member, ": ")
				if err := c.print(fields{"shard": p.Shard, "member": p.Member, "problem": p.Text}, "%s: %s", place, p.Text); err != nil {
					printErr = err
				}
			})
			if c.display.Show(""); err != nil || printErr != nil {
				return errors.Join(err, printErr)
			}
			if err := c.print(fields{"samples": samples, "problems": problems}, "%s, %s.", count(samples, "sample"), count(problems, "problem")); err != nil || problems == 0 {
				return err
			}
			return fmt.Errorf("%s has %s", remote.Redact(args[0]), count(problems, "problem"))
		}),
	})
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
