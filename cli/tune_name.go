package cli

// This file chooses the name that a search on data publishes under.

import (
	"context"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/train"
)

// chooseName sets the job's name, if --name did not. A first night will say what it chose.
func (t *tuneCommand) chooseName(ctx context.Context) error {
	c := &t.job.config
	if c.Name != "" {
		return nil
	}
	var err error
	c.Name, err = t.defaultJobName(ctx)
	if err != nil {
		return err
	}
	if err := registry.CheckName(c.Name); err != nil {
		return usagef("%w; give another with --name", err)
	}
	versions, _ := c.Registry.Versions(c.Name) // publishing reports any error
	t.job.namedByDefault = len(versions) == 0
	return nil
}

// defaultJobName follows from --model, or else from the registry if the job continues, or else from the first weights.
func (t *tuneCommand) defaultJobName(ctx context.Context) (string, error) {
	job := &t.job
	switch {
	case job.Architecture.Name != "":
		return nameFor("", job.Architecture.Name), nil
	case job.fromExisting:
		return t.continuedName(ctx)
	case job.Init == "":
		return defaultName, nil
	}
	m, err := job.Load(ctx)
	if err != nil {
		return "", err
	}
	if m.Architecture.Name == "onnx" { // which does not tell one file from another
		return nameAfter(job.Init), nil
	}
	return nameFor("", m.Architecture.Name), nil
}

// continuedName returns the registry's only name, or else that of the live model which was trained on the data.
func (t *tuneCommand) continuedName(ctx context.Context) (string, error) {
	names, _ := t.job.config.Registry.Names() // reading the live model reports any error
	switch len(names) {
	case 0:
		return defaultName, nil
	case 1:
		return names[0], nil
	}
	if err := t.openJobData(ctx); err != nil {
		return "", err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !t.liveHasSeenData(ctx, name) })
	switch {
	case len(names) == 0 || slices.Contains(names, defaultName):
		return defaultName, nil
	case len(names) > 1:
		return "", usagef("several models were trained on %s: give --name, as one of %s",
			t.job.Data, strings.Join(names, ", "))
	}
	return names[0], nil
}

// liveHasSeenData reports whether a name's live model is known to have seen any of the job's data.
func (t *tuneCommand) liveHasSeenData(ctx context.Context, name string) bool {
	info, err := liveInfo(t.job.config.Registry, name)
	if err != nil {
		return false
	}
	history, err := train.HistoryOf(ctx, &info, t.job.Data)
	if err != nil {
		return false
	}
	for row := range t.job.Data.Len() {
		if history.Seen(row) {
			return true
		}
	}
	return false
}

// liveInfo describes a name's live model, without reading its weights.
func liveInfo(r registry.Registry, name string) (models.Info, error) {
	version, err := r.Live(name)
	if err != nil {
		return models.Info{}, err
	}
	return models.ReadInfo(r.Path(name, version))
}
