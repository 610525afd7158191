package cli

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func (a *app) version() *cobra.Command {
	var licence bool
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the version, and the instruction set in use",
		Example: "  gaggle version",
		Args:    arguments(),
		RunE: a.action(func(context.Context, []string) error {
			if licence {
				_, err := fmt.Fprint(a.stdout, source.SampleLicence())
				return err
			}
			set, _ := kernel.Select()
			platform := runtime.GOOS + "/" + runtime.GOARCH
			return a.print(fields{"version": version(), "go": runtime.Version(), "platform": platform, "cpu": set.String()},
				"gaggle %s (%s, %s, %v kernels)", version(), runtime.Version(), platform, set)
		}),
	}
	cmd.Flags().BoolVar(&licence, "sample-licence", false, "print instead the credit and licence of the built-in images")
	return cmd
}
