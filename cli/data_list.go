package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/tensor/hdf5"
)

func (c *dataCommand) list() *cobra.Command {
	var limit int // 0 means all
	cmd := &cobra.Command{
		Use:     "ls D",
		Short:   "List the samples and the sizes of their fields, or the arrays of an HDF5 file",
		Example: "  gaggle data ls shards/index.json --limit 5",
		Args:    arguments("D"),
		RunE: c.action(func(ctx context.Context, args []string) error {
			if isHDF5(args[0]) {
				return c.listArrays(args[0], limit)
			}
			return c.listSamples(ctx, args[0], limit)
		}),
	}
	intFlag(cmd, &limit, "limit", 1, math.MaxInt, "list only the first samples (default all)")
	c.datasetFlags(cmd)
	return cmd
}

// listSamples prints a line for each sample. That of a damaged one says what is wrong with it.
func (c *dataCommand) listSamples(ctx context.Context, spec string, limit int) error {
	d, err := c.openData(ctx, spec, c.test)
	if err != nil {
		return err
	}
	defer d.Close()

	c.describeData(ctx, asData, d)
	listed := 0
	for sample, err := range d.Samples(ctx) {
		sizes := map[string]int{}
		line := fields{"key": sample.Key, "fields": sizes}
		columns := []string{sample.Key}
		switch {
		case errors.Is(err, data.ErrDamaged):
			line["error"] = err.Error()
			columns = append(columns, "cannot be read: "+err.Error())
		case err != nil:
			return err
		default:
			for _, f := range sample.Fields {
				sizes[f.Name] = len(f.Data)
				columns = append(columns, fmt.Sprintf("%s (%d B)", f.Name, len(f.Data)))
			}
		}
		if err := c.print(line, "%s", strings.Join(columns, "  ")); err != nil {
			return err
		}

		listed++
		if listed == limit {
			break
		}
	}
	return nil
}

// listArrays prints a line for each array of an HDF5 file. If the listing fails midway, it prints what was found first.
func (c *dataCommand) listArrays(path string, limit int) error {
	f, err := hdf5.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()

	entries, listErr := f.List()
	if limit > 0 && limit < len(entries) {
		entries = entries[:limit]
	}
	for _, e := range entries {
		if err := c.printArray(e); err != nil {
			return err
		}
	}
	return listErr
}

func (c *dataCommand) printArray(e hdf5.Entry) error {
	shape := append([]int{}, e.Shape...) // a scalar's is [] in JSON, and not null
	line := fields{"key": e.Key, "dtype": nil, "shape": shape}
	if e.DType != 0 {
		line["dtype"] = e.DType.String()
	}
	if e.Unsupported != nil {
		line["error"] = e.Unsupported.Error()
		return c.print(line, "%s  cannot be read: %v", e.Key, e.Unsupported)
	}
	return c.print(line, "%s  %v%v", e.Key, e.DType, e.Shape)
}
