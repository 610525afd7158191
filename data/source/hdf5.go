package source

import (
	"context"
	"fmt"
	"strings"

	"github.com/gaggle-ml/gaggle/data/h5"
	"github.com/gaggle-ml/gaggle/tensor/hdf5"
)

func (d *Dataset) openHDF5(_ context.Context, path string) error {
	c := &d.config
	config := h5.Config{ImageKey: c.ImageKey, LabelKey: c.LabelKey, Test: c.Test}
	if c.Split != "" && c.ImageKey == "" {
		var err error
		config.Split, err = d.pickArrays(path)
		if err != nil {
			return err
		}
	}
	file, err := h5.Open(path, config)
	if err != nil {
		return err
	}
	d.h5 = file
	d.closer = file
	d.examples = file
	d.classes = file.Classes()

	key, _ := file.Keys()
	d.split = d.splitOfFile(key)
	d.remarks = append(d.remarks, "the images are "+key)
	if c.Test && c.Split == "" && strings.Contains(strings.ToLower(key), "train") {
		c.noticef("warning: the test images of %s are taken to be %s, as asked", path, key)
	}
	return nil
}

// pickArrays returns the split to read, among those that the keys of an HDF5 file name.
func (d *Dataset) pickArrays(path string) (string, error) {
	file, err := hdf5.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	arrays, err := file.List()
	if err != nil {
		return "", fmt.Errorf("listing the splits: %w", err)
	}
	var splits []string
	for _, a := range arrays {
		if split := d.splitOfFile(a.Key); roleOf(split) != noRole {
			splits = append(splits, split)
		}
	}
	if len(splits) > 0 && d.config.Split == AllSplits {
		return "", fmt.Errorf("the splits of %s are separate arrays, which cannot be read as one", d)
	}
	return d.pickSplit(splits)
}
