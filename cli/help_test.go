package cli

import (
	"io"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/pflag"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
)

func TestGroupedHelpHasEachFlagOnceAndFits(t *testing.T) {
	root := (&app{stdout: io.Discard, stderr: io.Discard, display: term.New(io.Discard)}).root()
	for name, groups := range map[string][]flagGroup{"train": trainFlagGroups, "tune": tuneFlagGroups} {
		cmd, _, _ := root.Find([]string{name})
		cmd.InitDefaultHelpFlag()
		help := groupedHelp(cmd, groups, 0)
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			n := strings.Count(help, "\n      --"+f.Name+" ") + strings.Count(help, "\n  -"+f.Shorthand+", --"+f.Name+" ")
			if n != 1 && !f.Hidden {
				t.Errorf("the help of %s lists --%s %d times", name, f.Name, n)
			}
		})
		for _, width := range []int{80, 120} {
			for line := range strings.SplitSeq(groupedHelp(cmd, groups, width), "\n") {
				if ansi.StringWidth(line) > width {
					t.Errorf("this is wider than %d: %s", width, line)
				}
			}
		}
	}
}
