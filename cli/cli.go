// Package cli is the gaggle command line. A main function calls [Main], and needs nothing else.
//
// It lets a program of your own be the whole command, as the build for GPUs is. To train or serve from within a larger
// program, use the other packages instead.
package cli

// Each command has a file. There, a method of app that bears the command's name declares its help and its flags.
// The flags are parsed into a struct, whose methods do the work.

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/data/source"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/internal/poll"
	"github.com/gaggle-ml/gaggle/internal/proc"
	"github.com/gaggle-ml/gaggle/nn"
)

// An app is what all commands share. Results go to stdout, and progress to the display.
type app struct {
	args           []string // the command line, without the program's name
	stdout, stderr io.Writer
	display        *term.Display // writes to stderr
	openGPU        gpuOpener     // nil in a build that runs only on the CPU

	// Flags that many commands have.
	json         bool
	sources      source.Config
	deviceChoice deviceChoice
	modelChoices modelChoices

	// started is set once the flags and arguments have been accepted. Any error before that is one of usage.
	started bool
}

// Main runs this process's command line, and returns its exit status. It is all that a main function needs.
//
// In a build that can drive GPUs, openGPU is gpu.Open. In any other it is nil.
func Main(openGPU func(number int) (nn.Device, error)) int {
	proc.Supervise() // on a host with no shell, this program is started again as a watchdog
	memory.FollowContainer()

	a := &app{
		args:    os.Args[1:],
		stdout:  os.Stdout,
		stderr:  os.Stderr,
		display: term.New(os.Stderr),
		openGPU: openGPU,
	}
	root := a.root()
	root.SetArgs(a.args)
	cmd, err := root.ExecuteContextC(poll.WithNotice(context.Background(), a.notice))
	if err != nil {
		return a.reportError(cmd, err)
	}
	return 0
}

// root returns the tree of all commands.
func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "gaggle",
		Short: "Train across processes, tune, publish and serve, from one binary",
		Long: `Train across processes, tune, publish and serve, from one binary.

The path for NVIDIA GPUs (--device cuda) has not been run on a GPU: see docs/reference/gpu.md.`,
		Example:       "  gaggle demo",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetGlobalNormalizationFunc(normalizeFlag)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON lines, the last of which is the result")
	root.AddCommand(
		a.demo(),
		a.launcher(),
		a.train(),
		a.eval(),
		a.predict(),
		a.tune(),
		a.models(),
		a.serve(),
		a.dashboard(),
		a.query(),
		a.data(),
		a.bench(),
		a.version(),
	)
	addCobraCommands(root)
	return root
}

// normalizeFlag accepts _ for - in a flag's name, and --crop for --image-size.
func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	if name == "crop" {
		return "image-size"
	}
	return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
}

// addCobraCommands adds cobra's own completion and help, and makes each fail on an argument that it does not know.
func addCobraCommands(root *cobra.Command) {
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
}

// fields is a JSON object: a line of results, or the settings of a trial.
type fields = map[string]any

// print writes a line to standard output: result with --json, and otherwise the formatted text.
// A nil result or an empty format means that there is no line in that form.
func (a *app) print(result fields, format string, args ...any) error {
	if a.json {
		if result == nil {
			return nil
		}
		return json.NewEncoder(a.stdout).Encode(result)
	}
	if format == "" {
		return nil
	}
	text := fmt.Sprintf(format, args...)
	_, err := fmt.Fprintln(a.stdout, term.Plain(text))
	return err
}

// printTable writes lines to standard output, and aligns the cells that tabs part.
func (a *app) printTable(text string) error {
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(w, text); err != nil {
		return err
	}
	return w.Flush()
}

// notice writes a line to the display. It is the Notice callback of the library's settings.
func (a *app) notice(text string) { a.display.Printf("%s", text) }
