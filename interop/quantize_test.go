package interop

import (
	"path/filepath"
	"testing"

	"github.com/gaggle-ml/gaggle/internal/engine/link"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/internal/testkit/randnet"
	"github.com/gaggle-ml/gaggle/models"
	_ "github.com/gaggle-ml/gaggle/quantize" // which sets link.QuantizeUnchecked
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

func TestONNXRuntimeRunsWhatWeQuantize(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var cases []exportCase
	for _, part := range []string{"residual", "inverted", "excite", "maxpool", "transformer", "convnext"} {
		float := anyModel(randnet.Classifier(1, []int{8, 8, 8}, 40, part).Net())
		inputs := Must(safetensors.ReadFile(exportCases(filepath.Join(dir, part), float)[0].Inputs))
		m := Must(link.QuantizeUnchecked(t.Context(), float, inputs, 1)).(*models.Model)
		cases = append(cases, exportCases(filepath.Join(dir, part+"-int8"), m)...)
	}

	var problems []string
	python(t, "zoo", "export.py", cases, &problems)
	for i, c := range cases {
		if problems[i] != "" {
			t.Errorf("%s: %s", c.Model, problems[i])
			continue
		}
		ours, theirs := c.ours["output"], Must(safetensors.ReadFile(c.Outputs))["output"]
		if share := euclidean(ours, theirs) / euclidean(ours, tensor.Of(make([]float32, ours.Len()))); !(share < 0.01) {
			t.Errorf("%s: the answers differ by %.4f of their size", c.Model, share)
		}
	}
}
