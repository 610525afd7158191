package cli

import (
	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/launch"
)

func (a *app) run() *cobra.Command {
	c := launch.Config{Stdout: a.stdout, Stderr: a.stderr}
	cmd := &cobra.Command{
		Use:   "run -n N [--restarts K] -- COMMAND…",
		Short: "Start the ranks of a job on this machine",
		Long: `Start N copies of a command as the ranks of one job, with the cores shared out among them.

Their standard error is prefixed by rank, and whole lines of their standard output pass through.
If one fails, all are ended, and the exit status and message are those of the first failure.`,
		Example: "  gaggle run -n 2 -- gaggle train --model convnet --data sample --out trained",
		Args:    arguments("COMMAND…"),
		RunE: func(cmd *cobra.Command, args []string) error { // the launcher forwards signals itself
			a.started, c.Command = true, args
			return launch.Run(cmd.Context(), c)
		},
	}
	cmd.Flags().SetInterspersed(false)
	ranksFlag(cmd, &c.Ranks)
	intFlag(cmd, &c.Restarts, "restarts", 0, 1<<20, "how many times to start them all again after a failure")
	require(cmd, "ranks")
	return cmd
}

func ranksFlag(cmd *cobra.Command, p *int) {
	cmd.Flags().VarP(checked[int]{p, "int", func(text string) (int, error) { return parseInt(text, 1, 1<<10) }}, "ranks", "n", "how many ranks to start")
}
