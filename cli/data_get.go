package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/tensor/hdf5"
	"github.com/gaggle-ml/gaggle/tensor/npy"
)

func (c *dataCommand) get() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "get D NAME -o FILE",
		Short:   "Save a sample's KEY.FIELD as it is, or an HDF5 array as .npy",
		Example: "  gaggle data get sample 00000006.png -o shoe.png\n  gaggle data get digits.h5 train_data -o train.npy",
		Args:    arguments("D", "NAME"),
		RunE: c.action(func(ctx context.Context, args []string) error {
			if isHDF5(args[0]) {
				return c.saveArray(args[0], args[1])
			}
			return c.saveField(ctx, args[0], args[1])
		}),
	}
	c.outFlag(cmd, "FILE", "the file to write, or - for standard output")
	c.datasetFlags(cmd)
	return cmd
}

func (c *dataCommand) saveField(ctx context.Context, spec, name string) error {
	d, err := c.openData(ctx, spec, c.test)
	if err != nil {
		return err
	}
	defer d.Close()
	content, err := findField(ctx, d, name)
	if err != nil {
		return err
	}
	c.describeData(ctx, asData, d)
	return c.save(func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// findField returns the content of the field that is named as KEY.FIELD. The case of FIELD is ignored.
// Damage to other samples is ignored too.
func findField(ctx context.Context, d *source.Dataset, name string) ([]byte, error) {
	var others []string // the fields of the samples with the right key
	for sample, err := range d.Samples(ctx) {
		// The dot after name lets a KEY alone match, so that the error can list its fields.
		field, rightKey := strings.CutPrefix(name+".", sample.Key+".")
		if err != nil && (rightKey || !errors.Is(err, data.ErrDamaged)) {
			return nil, err
		}
		if !rightKey {
			continue
		}
		for _, f := range sample.Fields {
			if strings.EqualFold(f.Name+".", field) {
				return bytes.Clone(f.Data), nil
			}
			others = append(others, sample.Key+"."+f.Name)
		}
	}
	if len(others) > 0 {
		return nil, fmt.Errorf("%s has no %s, but it has %s", d, name, strings.Join(others, ", "))
	}
	return nil, fmt.Errorf("%s has no %s: expected KEY.FIELD, as gaggle data ls lists them", d, name)
}

// saveArray saves an array of an HDF5 file as .npy.
func (c *dataCommand) saveArray(path, key string) error {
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
