package cli

// This file stores what gaggle models quantize has made, and says how it compares with its source.

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/quantize"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/retrain"
)

// store saves or publishes the model, and prints the result.
func (q *quantizeCommand) store(ctx context.Context, m *models.Model, r quantize.Result) error {
	result, text := quantizedFields(r), quantizedText(r)
	if q.out != "" {
		if err := m.Save(q.out); err != nil {
			return err
		}
		result["out"] = q.out
		text += fmt.Sprintf("\nWrote %s.", q.out)
	} else {
		night, err := q.publish(ctx, m, r)
		if err != nil {
			return err
		}
		maps.Copy(result, fields{
			"name": q.name, "version": night.Version, "promoted": night.Promoted,
			"reasons": append([]string{}, night.Reasons()...),
		})
		text = outcomeText(retrain.Config{Registry: q.registry, Name: q.name}, night)
	}

	if q.json {
		q.noticeLines(text)
		return q.print(result, "")
	}
	for line := range strings.SplitSeq(text, "\n") {
		if err := q.print(nil, "%s", line); err != nil {
			return err
		}
	}
	return nil
}

// publish stores a new version. Without labels nothing shows it to be as good as a live one, so it replaces none.
func (q *quantizeCommand) publish(ctx context.Context, m *models.Model, r quantize.Result) (
	night retrain.Result, err error,
) {
	if r.Labelled {
		gate := retrain.Config{Data: q.test, Registry: q.registry, Name: q.name, Notice: q.notice}
		night, err = retrain.Submit(ctx, gate, m, q.float)
	} else {
		rule := registry.Rule{Once: true}
		if m.Kind == models.Classifier {
			rule.Float = q.float
		}
		night.Outcome, err = q.registry.Publish(ctx, q.name, m, rule)
	}
	night.Quantized = &r
	return night, err
}

// quantizedFields returns how a quantized model compares with its source. Without labels the accuracies are null.
func quantizedFields(r quantize.Result) fields {
	result := fields{
		"accuracy":       nil,
		"float_accuracy": nil,
		"agreement":      r.Agreement,
		"calibrated":     r.Calibrated,
		"compared":       r.Compared,
		"float_layers":   append([]string{}, r.FloatLayers...),
	}
	if r.Labelled {
		result["accuracy"], result["float_accuracy"] = r.Accuracy, r.FloatAccuracy
	}
	return result
}

// quantizedText says the same in words.
func quantizedText(r quantize.Result) string {
	text := fmt.Sprintf("In int8 the outputs' agreement with float32 is %.4f, on %s.",
		r.Agreement, count(r.Compared, "row"))
	if r.Labelled {
		text = fmt.Sprintf("In int8 the accuracy is %.4f, and in float32 %.4f. They agree on %.2f%% of %s.",
			r.Accuracy, r.FloatAccuracy, 100*r.Agreement, count(r.Compared, "row"))
	}
	if len(r.FloatLayers) > 0 {
		text += fmt.Sprintf("\nFor that, %d of its %d layers stayed in float32: %s.",
			len(r.FloatLayers), r.Layers, term.Plain(strings.Join(r.FloatLayers, ", ")))
	}
	return text
}
