package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/models"
)

func (c *modelsCommand) export() *cobra.Command {
	var out string
	run := func(ctx context.Context, args []string) error {
		m, err := c.readModel(ctx, args[0])
		if err != nil {
			return err
		}
		if isSource(out, args[0], m) {
			return fmt.Errorf("%s is the model's own file: give -o another", out)
		}
		if err := m.Export(out); err != nil {
			return err
		}
		return c.print(fields{"file": out}, "Wrote %s.", out)
	}
	cmd := &cobra.Command{
		Use:   "export MODEL -o FILE.onnx",
		Short: "Write a model as an ONNX file",
		Long:  "Write a model as an ONNX file, with its labels and preprocessing in its metadata.\n\n" + modelHelp,
		Example: `  gaggle models export models/mnist -o mnist.onnx
  gaggle models export bare.onnx --labels classes.txt --mean 0.5 --std 0.5 -o described.onnx`,
		Args: arguments("MODEL"),
		RunE: c.action(run),
	}
	cmd.Flags().VarP(flagValue[string]{p: &out, kind: "FILE", parse: parseNewONNX}, "out", "o", "the file to write")
	require(cmd, "out")
	c.modelFlags(cmd)
	return cmd
}

func parseNewONNX(text string) (string, error) {
	if _, err := parseNewFile(text); err != nil {
		return "", err
	}
	if !strings.EqualFold(filepath.Ext(text), ".onnx") {
		return "", errors.New("expected a name that ends in .onnx")
	}
	return text, nil
}

// isSource reports whether m may have been read from a file: that is spec itself, or an ONNX file in that folder.
func isSource(file, spec string, m *models.Model) bool {
	target, err := os.Stat(file)
	if err != nil {
		return false
	}
	sources := []string{spec}
	if name := filepath.Base(file); m.Architecture.Name == "onnx" {
		sources = append(sources, filepath.Join(spec, name), filepath.Join(spec, "onnx", name))
	}
	return slices.ContainsFunc(sources, func(path string) bool {
		source, err := os.Stat(path)
		return err == nil && os.SameFile(source, target)
	})
}
