package parquet

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/data/internal/disk"
	"github.com/gaggle-ml/gaggle/data/source/internal/parquet/internal/columns"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// A file is an open Parquet file, and the columns that are read from it.
type file struct {
	*columns.File
	stored *disk.File
	name   string // its path or URL, without secrets
	stem   string // what the names of its rows begin with

	image, label columns.Column
	path         *columns.Column // beside image, if that is in a struct
	classNames   []string        // of the label's numbers, if the file lists them
}

func openFile(ctx context.Context, address string, cache disk.Cache, c Config) (*file, error) {
	f := &file{name: remote.Redact(address)}
	var err error
	if f.stored, err = disk.Open(ctx, address, cache); err != nil {
		return nil, fmt.Errorf("%s: %w", f.name, err)
	}
	f.File, err = columns.Open(f.stored, f.stored.Size)
	if err == nil {
		err = f.chooseImage(c.Image)
	}
	if err == nil {
		err = f.chooseLabel(c.Label)
	}
	if err != nil {
		_ = f.stored.Close()
		return nil, fmt.Errorf("%s: %w", f.name, err)
	}
	return f, nil
}

func (f *file) chooseImage(asked string) error {
	var names []string
	var candidates []columns.Column
	for _, c := range f.Columns {
		if c.Kind == columns.Binary {
			names = append(names, strings.TrimSuffix(c.Name, ".bytes"))
			candidates = append(candidates, c)
		}
	}
	i := find(names, strings.TrimSuffix(asked, ".bytes"), "image", "img")
	if i < 0 && asked == "" && len(names) == 1 {
		i = 0
	}
	if i < 0 {
		return f.noColumn("images", asked, "--image-field", names)
	}
	f.image = candidates[i]
	for _, c := range f.Columns {
		if c.Name == names[i]+".path" && c.Kind == columns.Text {
			f.path = &c
		}
	}
	return nil
}

func (f *file) chooseLabel(asked string) error {
	listed := f.listedClasses()
	var names, withClasses, unfit []string
	var candidates []columns.Column
	for _, c := range f.Columns {
		if c.Kind == columns.Integer || c.Kind == columns.Text && (f.path == nil || c != *f.path) {
			names = append(names, c.Name)
			candidates = append(candidates, c)
		}
		if c.Kind == columns.Integer && listed[c.Name] != nil {
			withClasses = append(withClasses, c.Name)
		}
		if c.Kind == columns.Other {
			unfit = append(unfit, c.Name)
		}
	}
	i := find(names, asked, "label", "labels")
	if i < 0 && asked == "" && len(withClasses) == 1 {
		i = slices.Index(names, withClasses[0])
	}
	if j := find(unfit, asked, "label", "labels"); i < 0 && j >= 0 {
		return fmt.Errorf("the column %q has labels of another type, such as floats or booleans: "+
			"write them as integers or text", unfit[j])
	}
	if i < 0 {
		return f.noColumn("labels", asked, "--label-field", names)
	}
	f.label = candidates[i]
	if f.label.Kind == columns.Integer {
		f.classNames = listed[f.label.Name]
	}
	return nil
}

// find returns the position of the name that was asked for, or else of the first usual one in any letter case, or -1.
func find(names []string, asked string, usual ...string) int {
	if asked != "" {
		return slices.Index(names, asked)
	}
	for _, want := range usual {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, want) }); i >= 0 {
			return i
		}
	}
	return -1
}

// noColumn returns the error for a column that is missing, where others could have been chosen.
func (f *file) noColumn(content, asked, flag string, others []string) error {
	switch {
	case len(others) == 0:
		var all []string
		for _, c := range f.Columns {
			all = append(all, c.Name)
		}
		return fmt.Errorf("it has no column of %s, only %s: images must be bytes, and labels one integer or text a row",
			content, classes.List(all))
	case asked != "":
		return fmt.Errorf("it has no column %q of %s: choose one of %s", asked, content, classes.List(others))
	}
	return fmt.Errorf("it is not clear which column holds the %s: choose one of %s with %s",
		content, classes.List(others), flag)
}

// listedClasses returns the names of the classes of each column that Hugging Face's datasets marks as a ClassLabel.
func (f *file) listedClasses() map[string][]string {
	var metadata struct {
		Info struct {
			Features map[string]struct{ Names []string }
		}
	}
	// Features of other kinds have other shapes, which are errors that leave the rest decoded.
	_ = json.Unmarshal([]byte(f.Metadata("huggingface")), &metadata)
	listed := map[string][]string{}
	for column, feature := range metadata.Info.Features {
		if len(feature.Names) > 0 {
			listed[column] = feature.Names
		}
	}
	return listed
}

func (f *file) namesClasses() bool { return f.classNames != nil || f.label.Kind == columns.Text }

// Sniff reports whether the file at a path begins as a Parquet file does.
func Sniff(path string) bool {
	f, err := disk.Open(context.Background(), path, disk.Cache{})
	if err != nil {
		return false
	}
	defer f.Close()
	return columns.Sniff(f)
}
