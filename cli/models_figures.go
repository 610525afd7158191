package cli

// This file shows the figures that a version of a registry keeps from the night that stored it.

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/retrain"
)

// verdictOf returns the verdict on a MODEL, if that is the folder of a version or of a name in a registry.
func verdictOf(spec string) (registry.Verdict, error) {
	dir, err := filepath.Abs(spec)
	if err != nil {
		return registry.Verdict{}, err
	}
	r, name := registry.Registry{Dir: filepath.Dir(dir)}, filepath.Base(dir)
	if live, err := r.Live(name); err == nil {
		return r.Verdict(name, live)
	}
	version, err := strconv.Atoi(name)
	r, name = registry.Registry{Dir: filepath.Dir(r.Dir)}, filepath.Base(r.Dir)
	if err != nil || registry.CheckName(name) != nil {
		return registry.Verdict{}, nil //nolint:nilerr // it is some other kind of model
	}
	return r.Verdict(name, version)
}

// verdictText returns a verdict's reasons, and a table of any figures by class, with tabs between its cells.
func verdictText(v registry.Verdict) string {
	var text strings.Builder
	if v.Reasons != nil {
		fmt.Fprintf(&text, "\nIt was not promoted when it was stored:%s\n", reasonsText(v.Reasons))
	}

	f := jsonfile.As[retrain.Figures](v.Figures)
	if f.Samples == 0 {
		return text.String() // a program's own rule may store anything
	}
	fmt.Fprintf(&text, "\nOn %s, it had an accuracy of %.4f and a balanced accuracy of %.4f.\n",
		count(f.Samples, "row"), f.Accuracy, f.BalancedAccuracy)
	heading := "class\trows\trecall\tprecision"
	compared := f.Previous != nil && len(f.Previous.Classes) == len(f.Classes)
	if compared {
		fmt.Fprintf(&text, "Version %d, which it faced, had %.4f and %.4f.\n",
			f.PreviousVersion, f.Previous.Accuracy, f.Previous.BalancedAccuracy)
		heading += fmt.Sprintf("\tversion %d's recall\tprecision", f.PreviousVersion)
	}
	fmt.Fprintf(&text, "\n%s\n", heading)
	for i, c := range f.Classes {
		fmt.Fprintf(&text, "%s\t%d\t%.4f\t%.4f", term.Plain(c.Name), c.Samples, c.Recall, c.Precision)
		if compared {
			fmt.Fprintf(&text, "\t%.4f\t%.4f", f.Previous.Classes[i].Recall, f.Previous.Classes[i].Precision)
		}
		text.WriteString("\n")
	}
	return text.String()
}
