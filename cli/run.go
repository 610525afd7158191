package cli

import (
	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/launch"
)

// launcher declares gaggle run.
func (a *app) launcher() *cobra.Command {
	var config launch.Config
	cmd := &cobra.Command{
		Use:   "run -n N [--restarts K] -- COMMAND…",
		Short: "Start the ranks of a job on this machine",
		Long: `Start N copies of a command as the ranks of one job, with the cores shared out among them.

Their standard error is prefixed by rank, and whole lines of their standard output pass through.
If one fails, all are ended, and the exit status and message are those of the first failure.`,
		Example: "  gaggle run -n 2 -- gaggle train --model convnet --data sample --out trained",
		Args:    arguments("COMMAND…"),
		RunE: func(cmd *cobra.Command, args []string) error {
			config.Command = args
			return a.launchRanks(cmd, config)
		},
	}
	cmd.Flags().SetInterspersed(false) // flags after COMMAND are its own, even without --
	ranksFlag(cmd, &config.Ranks)
	intFlag(cmd, &config.Restarts, "restarts", 0, 1<<20, "how many times to start them all again after a failure")
	require(cmd, "ranks")
	return cmd
}

// launchRanks runs the ranks of a job. It is called outside of an action, since the launcher forwards signals itself.
func (a *app) launchRanks(cmd *cobra.Command, config launch.Config) error {
	a.started = true
	config.Stdout = a.stdout
	config.Stderr = a.stderr
	return launch.Run(cmd.Context(), config)
}

// ranksFlag adds --ranks, or -n.
func ranksFlag(cmd *cobra.Command, p *int) {
	parse := func(text string) (int, error) { return parseInt(text, 1, 1<<10) }
	cmd.Flags().VarP(flagValue[int]{p: p, kind: "int", parse: parse}, "ranks", "n", "how many ranks to start")
}
