package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

const (
	defaultBenchRows = 32
	maxBenchRows     = 1 << 16
)

// benchSizes holds the flags that give a model's free sizes.
type benchSizes struct {
	rows int            // --batch-size, or 0
	dims map[string]int // --dim
}

func (s *benchSizes) addFlags(cmd *cobra.Command) {
	intFlag(cmd, &s.rows, "batch-size", 1, maxBenchRows,
		fmt.Sprintf("rows in a step, unless the model fixes them (default %d)", defaultBenchRows))

	s.dims = map[string]int{}
	const usage = "a free size of the inputs, as `NAME=N`, which gaggle models show names; it may be repeated"
	cmd.Flags().Func("dim", usage, func(text string) (err error) {
		i := strings.LastIndexByte(text, '=')
		if i < 1 {
			return errors.New("expected NAME=N, such as tokens=128")
		}
		s.dims[text[:i]], err = parseInt(text[i+1:], 1, 1<<28)
		return err
	})
}

// resolve returns a model's inputs with every size known, and the rows of a step: the first size of the first input.
func (s *benchSizes) resolve(m *models.Model) (inputs []nn.Port, rows int, err error) {
	rows = cmp.Or(s.rows, defaultBenchRows)
	free := map[string]int{} // by name; 0 if nothing gives it
	for i, port := range m.Net.Signature().Inputs {
		port.Shape = slices.Clone(port.Shape)
		for axis, size := range port.Shape {
			if size < 0 {
				name := freeSizeName(port, axis)
				free[name] = cmp.Or(free[name], s.dims[name], usualSize(m, axis, rows))
				port.Shape[axis] = free[name]
			}
		}
		if i == 0 {
			rows = append(port.Shape, 1)[0] // a scalar is one row
		}
		inputs = append(inputs, port)
	}
	if err := s.checkDims(free); err != nil {
		return nil, 0, err
	}

	if s.rows != 0 && s.rows != rows {
		return nil, 0, usagef("--batch-size is %d, and the model or --dim fixes the batch at %d", s.rows, rows)
	}
	return inputs, rows, nil
}

// usualSize returns the size that a free axis has without --dim, or 0 if there is none.
func usualSize(m *models.Model, axis, rows int) int {
	switch {
	case axis == 0:
		return rows
	case m.TakesImages():
		return m.Preprocess.Shape()[axis-1]
	}
	return 0
}

// checkDims refuses a --dim that names no free size, and asks for all that are missing.
func (s *benchSizes) checkDims(free map[string]int) error {
	names := slices.Sorted(maps.Keys(free))
	for _, name := range slices.Sorted(maps.Keys(s.dims)) {
		if _, ok := free[name]; !ok {
			return usagef("--dim %s names none of the model's free sizes, which are %q", name, names)
		}
	}
	var missing []string
	for _, name := range names {
		if free[name] == 0 {
			missing = append(missing, "--dim "+shellQuote(name+"=N"))
		}
	}
	if missing != nil {
		return usagef("the model's inputs have free sizes: give %s", strings.Join(missing, " "))
	}
	return nil
}
