// Package cli is the command line. Each command has a file.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/kernel"
	"github.com/gaggle-ml/gaggle/internal/proc"
	"github.com/gaggle-ml/gaggle/nn"
)

// An app is what all commands share. Results go to stdout, and progress to the display.
type app struct {
	stdout, stderr io.Writer
	display        *term.Display
	args           []string
	json           bool
	sources        source.Config
	openGPU        gpuOpener // nil in the plain build
	deviceChoice   deviceChoice
	started        bool // whether a command got past its flags and arguments
}

// Main runs this process's command line, and returns its exit status. It is all that a main function needs.
//
// In a build that can drive GPUs, openGPU is gpu.Open. In any other it is nil.
func Main(openGPU func(number int) (nn.Device, error)) int {
	proc.Supervise() // on a host with no shell, this program is started again as a watchdog

	args := os.Args[1:]
	a := &app{args: args, stdout: os.Stdout, stderr: os.Stderr, display: term.New(os.Stderr), openGPU: openGPU}
	root := a.root()
	root.SetArgs(args)
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	status, message := 1, err.Error()
	if coded, ok := errors.AsType[codedError](err); ok {
		status = coded.ExitCode()
	}
	if skips := cmd.Flags().Lookup("max-skips"); skips != nil && !skips.Changed && errors.Is(err, data.ErrDamaged) {
		message += "; --max-skips N leaves out up to N damaged samples"
	}
	if _, usage := errors.AsType[usageError](err); usage || !a.started {
		status, message = 2, fmt.Sprintf("%s (see %s --help)", strings.Join(strings.Fields(message), " "), cmd.CommandPath())
	}
	a.display.Show("")
	a.display.Printf("gaggle: %s", message)
	return status
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:           "gaggle",
		Short:         "Train across processes, tune, publish and serve, from one binary",
		Long:          "Train across processes, tune, publish and serve, from one binary.\n\nThe path for NVIDIA GPUs (--device cuda) has not been run on a GPU: see docs/gpu.md.",
		Example:       "  gaggle demo",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetGlobalNormalizationFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "crop" {
			return "image-size"
		}
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON lines, the last of which is the result")
	root.AddCommand(a.demo(), a.run(), a.train(), a.eval(), a.predict(), a.tune(), a.models(), a.serve(), a.dashboard(), a.query(), a.data(), a.bench(), a.version())
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Example = "  source <(gaggle completion bash)"
	group(completion)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = func(_ *cobra.Command, args []string) error {
		_, _, err := root.Find(args)
		return err
	}
	return root
}

// group makes a command that only holds others refuse an unknown one.
func group(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(children...)
	return cmd
}

var errInterrupted = errors.New("interrupted")

// action gives a command a context that the first SIGINT or SIGTERM cancels. A second SIGINT ends the process.
// A second SIGTERM does not, since a scheduler and a launcher may each send one while the work is being saved.
func (a *app) action(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.started = true
		if _, err := kernel.Select(); err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		defer context.AfterFunc(ctx, func() { signal.Reset(os.Interrupt) })()
		err := run(ctx, args)
		if _, coded := errors.AsType[codedError](err); err != nil && !coded && ctx.Err() != nil {
			return errInterrupted
		}
		return err
	}
}

// A codedError has an exit status of its own.
type codedError interface {
	error
	ExitCode() int
}

// A savedError means that a signal stopped the work, and that the same command resumes it.
type savedError struct{ error }

func (savedError) ExitCode() int { return 75 }

type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// fields are the keys of a JSON line.
type fields = map[string]any

// print writes a result: as JSON with --json, and otherwise as a line of text. Either may be empty.
func (a *app) print(result fields, format string, args ...any) error {
	if a.json && result == nil {
		return nil
	} else if a.json {
		return json.NewEncoder(a.stdout).Encode(result)
	}
	if format == "" {
		return nil
	}
	_, err := fmt.Fprintln(a.stdout, term.Plain(fmt.Sprintf(format, args...)))
	return err
}
