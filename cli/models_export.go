package cli

import (
	"context"

	"github.com/spf13/cobra"
)

func (c *modelsCommand) export() *cobra.Command {
	var out string
	run := func(ctx context.Context, args []string) error {
		m, err := c.readModel(ctx, args[0])
		if err != nil {
			return err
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
	cmd.Flags().VarP(flagValue[string]{p: &out, kind: "FILE", parse: parseNewFile}, "out", "o", "the file to write")
	require(cmd, "out")
	c.modelFlags(cmd)
	return cmd
}
