package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/recipe"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/train"
)

const modelHelp = "MODEL is a model folder, or a name's folder in a registry, which means its live version."

func (a *app) eval() *cobra.Command {
	var spec string
	var load recipe.Loading
	var config train.EvalConfig
	cmd := &cobra.Command{
		Use:     "eval MODEL --data D",
		Short:   "Score a model on a dataset's test images",
		Long:    "Score a model on a dataset's test images.\n\n" + modelHelp,
		Example: "  gaggle eval models/mnist --data sample",
		Args:    arguments("MODEL"),
		RunE: a.action(func(ctx context.Context, args []string) error {
			m, err := registry.Load(args[0])
			if err == nil {
				err = a.place(m.Net)
			}
			if err != nil {
				return err
			}
			d, err := a.open(ctx, spec, testImages)
			if err != nil {
				return err
			}
			defer d.Close()
			examples, err := recipe.Examples(ctx, d, &m.Info, a.notice)
			if err != nil {
				return err
			}
			config.Workers, config.MaxSkips = load.WorkersOr(d.Workers()), load.MaxSkips
			s, err := train.Evaluate(ctx, m, examples, config)
			if err != nil {
				return err
			}
			if a.display.Show(""); s.Samples < d.Len() {
				a.display.Printf("warning: skipped %d damaged samples, which gaggle data check names", d.Len()-s.Samples)
			}
			if !s.Finite() {
				return fmt.Errorf("the outputs of %s are not finite", args[0])
			}
			return a.print(fields{"samples": s.Samples, "accuracy": s.Accuracy, "top5": s.Top5, "loss": s.Loss},
				"accuracy %.4f, top-5 %.4f, loss %.4f, on %d samples", s.Accuracy, s.Top5, s.Loss, s.Samples)
		}),
	}
	dataFlag(cmd, &spec, "data", "the data")
	a.deviceFlag(cmd)
	threadsFlag(cmd, &config.Threads)
	loadingFlags(cmd, &load, allCoresLoad)
	a.sourceFlags(cmd)
	require(cmd, "data")
	return cmd
}
