package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

func (c *modelsCommand) show() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show MODEL",
		Short: "Describe a model's inputs, outputs and preprocessing",
		Long: "Describe a model's inputs, outputs and preprocessing. A free size has a name.\n" +
			"A version that tune stored, such as models/mnist/3, also has its figures by class.\n\n" + modelHelp,
		Example: "  gaggle models show model.onnx\n  gaggle models show hf://facebook/dinov2-small --json",
		Args:    arguments("MODEL"),
		RunE:    c.action(c.runShow),
	}
	c.modelFlags(cmd)
	return cmd
}

func (c *modelsCommand) runShow(ctx context.Context, args []string) error {
	c.modelChoices.described = true
	m, err := c.readModel(ctx, args[0])
	if err != nil {
		return err
	}
	verdict, err := verdictOf(args[0])
	if err != nil {
		c.notice(fmt.Sprint("warning: ", err))
	}
	if c.json {
		result := modelFields(m)
		if verdict.Figures != nil {
			result["figures"] = verdict.Figures
		}
		if verdict.Reasons != nil {
			result["reasons"] = verdict.Reasons
		}
		return c.print(result, "")
	}

	signature := m.Net.Signature()
	var text strings.Builder
	fmt.Fprintln(&text, term.Plain(modelText(&m.Info)))
	if m.Labels != nil {
		fmt.Fprintf(&text, "Labels: %s.\n", term.Plain(classes.List(m.Labels)))
	}
	batching := "Its rows are independent, so requests can be batched."
	if !signature.Batched {
		batching = "It has no free batch of independent rows, so each request runs alone."
	}
	fmt.Fprintf(&text, "It has %s, and computes in %v. %s\n\n",
		count(countParameters(m.Net), "parameter"), m.Precision, batching)
	for _, port := range signature.Inputs {
		fmt.Fprintf(&text, "input\t%s\n", portText(port))
	}
	for _, port := range signature.Outputs {
		fmt.Fprintf(&text, "output\t%s\n", portText(port))
	}
	return c.printTable(text.String() + verdictText(verdict))
}

// modelFields returns the result of gaggle models show.
func modelFields(m *models.Model) fields {
	signature := m.Net.Signature()
	result := fields{
		"architecture": m.Architecture.Name,
		"kind":         m.Kind.String(),
		"precision":    m.Precision.String(),
		"inputs":       portFields(signature.Inputs),
		"outputs":      portFields(signature.Outputs),
		"batched":      signature.Batched,
		"parameters":   countParameters(m.Net),
	}
	if m.TakesImages() {
		result["preprocess"] = m.Preprocess
	}
	if m.Labels != nil {
		result["labels"] = m.Labels
	}
	return result
}

// portFields describes ports. A free size is -1 in "shape", and has its name in "symbols".
func portFields(ports []nn.Port) []fields {
	all := []fields{}
	for _, port := range ports {
		symbols := make([]string, len(port.Shape))
		for axis, size := range port.Shape {
			if size < 0 {
				symbols[axis] = freeSizeName(port, axis)
			}
		}
		shape := append([]int{}, port.Shape...) // a scalar's is [], and not null
		all = append(all, fields{"name": port.Name, "dtype": port.DType.String(), "shape": shape, "symbols": symbols})
	}
	return all
}

// portText returns a port's name, type and shape, with tabs between them.
func portText(port nn.Port) string {
	sizes := make([]string, len(port.Shape))
	for axis, size := range port.Shape {
		sizes[axis] = fmt.Sprint(size)
		if size < 0 {
			sizes[axis] = freeSizeName(port, axis)
		}
	}
	return fmt.Sprintf("%s\t%v\t[%s]", term.Plain(port.Name), port.DType, term.Plain(strings.Join(sizes, ", ")))
}

// countParameters counts as PyTorch does, without batch norm's statistics. A quantized model's weights are constants.
func countParameters(net *nn.Net) (total int) {
	for _, n := range link.Graph(net).Nodes {
		if n.Op == graph.Constant && n.DType.Size() == 1 && n.DType != tensor.Bool && isMatrix(n.Shape) {
			total += graph.Size(n.Shape)
		}
	}
	for _, p := range link.Graph(net).Params {
		if p.Role != graph.Running {
			total += graph.Size(p.Shape)
		}
	}
	return total
}

// isMatrix tells the shape of a layer's weight from that of its zero points.
func isMatrix(shape []int) bool { return len(shape) > 1 && graph.Size(shape[1:]) > 1 }
