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
			return a.printVersion()
		}),
	}
	cmd.Flags().BoolVar(&licence, "sample-licence", false, "print instead the credit and licence of the built-in images")
	return cmd
}

func (a *app) printVersion() error {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	cpu := instructionSet()
	result := fields{"version": version(), "go": runtime.Version(), "platform": platform, "cpu": cpu}
	return a.print(result, "gaggle %s (%s, %s, %s kernels)", version(), runtime.Version(), platform, cpu)
}

// version returns the module's version that the go command recorded in the binary, or else "devel".
func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return "devel"
	}
	return info.Main.Version
}

// instructionSet names the kernels in use.
func instructionSet() string {
	set, _ := kernel.Select() // action has checked the error
	return set.String()
}
