package source

import (
	"cmp"
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/data/wds"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// shardConfig returns the settings that read only the shards of the split.
func (d *Dataset) shardConfig(spec string) wds.Config {
	config := d.config.Shards
	if d.config.Split != "" || !isList(spec) { // to name shards one by one is to choose them
		config.Select = d.pickShards
	}
	return config
}

func (d *Dataset) openShards(ctx context.Context, spec string) error {
	stamp := stampOfFile(spec) // before it is read
	shards, err := wds.Open(ctx, spec, d.shardConfig(spec))
	if err != nil {
		return err
	}
	if isArchive, err := d.openLoneTar(ctx, shards, stamp); isArchive || err != nil {
		return err
	}
	if err := shards.FindLabels(ctx, d.config.Fields); err != nil {
		_ = shards.Close()
		return fmt.Errorf("%s: %w", d, err)
	}
	d.useShards(shards)
	return nil
}

func (d *Dataset) useShards(shards *wds.Dataset) {
	d.closer = shards
	d.shards = shards
	d.examples = shards.Examples(d.config.Fields)
	if shards.Describes(d.config.Fields) { // or else its index counts the classes of another field
		d.labels = shards.Labels()
		d.classes = shards.Classes()
	}
}

// WriteIndex is [wds.WriteIndex], for all the splits unless c names one. It returns the dataset that it has indexed.
func WriteIndex(ctx context.Context, path string, specs []string, c Config) (*Dataset, error) {
	ctx = c.withNotice(ctx)
	c.Split = cmp.Or(c.Split, AllSplits)
	d := &Dataset{name: remote.Redact(specs[0]), kind: Shards, config: c}
	if len(specs) > 1 {
		d.name += fmt.Sprintf(" and %d more", len(specs)-1)
	}
	config := c.Shards
	config.Select = func(shards []string) ([]string, error) {
		shards, err := d.pickShards(shards)
		return shards, cmp.Or(err, d.checkSplit())
	}
	if _, err := wds.WriteIndex(ctx, path, specs, config, c.Fields); err != nil {
		if kind, _ := KindOf(specs[0]); kind != 0 && kind != Shards {
			return nil, fmt.Errorf("only tar shards are indexed, and %s is of another kind (%s): "+
				"gaggle data pack makes shards of it", remote.Redact(specs[0]), kind)
		}
		return nil, err
	}
	shards, err := wds.Open(ctx, path, c.Shards)
	if err != nil {
		return nil, err
	}
	d.useShards(shards)
	return d, nil
}
