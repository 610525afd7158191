package cli

import (
	"fmt"
	"time"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/train"
)

// A trainBar shows how a run is going.
type trainBar struct {
	*term.Display
	epochs int
	start  time.Time
	first  train.Status // where this process took over
}

func (b *trainBar) begin(s train.Status) { b.start, b.first = time.Now(), s }

func (b *trainBar) show(s train.Status) {
	if !b.Due() {
		return
	}
	took := time.Since(b.start)
	left := time.Duration(min(float64(took)/float64(s.Steps-b.first.Steps)*float64(s.TotalSteps-s.Steps), 1<<62))
	gap := ", "
	if b.IsTerminal() { // one line would not fit in 80 columns
		gap = "\n"
	}
	b.Progress(fmt.Sprintf("epoch %d of %d", s.Epoch, b.epochs), int64(s.Steps), int64(s.TotalSteps), fmt.Sprintf("%v left%s%s, %s images/s",
		left.Round(time.Second), gap, scoreText(s.Train), rateText(float64(s.Samples-b.first.Samples)/took.Seconds())))
}

func rateText(x float64) string {
	if x < 100 {
		return fmt.Sprintf("%.1f", x)
	}
	return fmt.Sprintf("%.0f", x)
}

// end shows and returns the share of the time that went to each part of the work, and the speed of the steps.
func (b *trainBar) end(s train.Status) (shares map[string]float64, rate float64) {
	t := s.Spent
	rate = float64(s.Samples-b.first.Samples) / max(t.Data+t.Compute+t.Ranks, 1).Seconds()
	total := max(t.Data+t.Compute+t.Ranks+t.Other, 1).Seconds()
	shares = map[string]float64{"data": t.Data.Seconds() / total, "compute": t.Compute.Seconds() / total, "ranks": t.Ranks.Seconds() / total, "other": t.Other.Seconds() / total}
	if s.Steps > b.first.Steps {
		b.Printf("%s images/s, not counting validating and saving.", rateText(rate))
		b.Printf("Time: %.0f%% compute, %.0f%% data, %.0f%% waiting for ranks, %.0f%% validating and saving.",
			100*shares["compute"], 100*shares["data"], 100*shares["ranks"], 100*shares["other"])
	}
	return shares, rate
}

func statusFields(s train.Status) fields {
	line := fields{"epoch": s.Epoch, "steps": s.Steps, "samples": s.Samples, "loss": s.Train.Loss, "train_accuracy": s.Train.Accuracy, "accuracy": nil}
	if v := s.Validation; v.Samples > 0 {
		line["accuracy"], line["top5"], line["val_loss"], line["val_samples"], line["best_accuracy"] = v.Accuracy, v.Top5, v.Loss, v.Samples, s.Best.Accuracy
	}
	return line
}

func scoreText(s train.Score) string {
	return fmt.Sprintf("loss %.3f, %.1f%% right", s.Loss, 100*s.Accuracy)
}

// epochText fits in 80 columns.
func epochText(s train.Status) string {
	text := fmt.Sprintf("epoch %d: %s", s.Epoch, scoreText(s.Train))
	if v := s.Validation; v.Samples > 0 {
		text += fmt.Sprintf("; validation loss %.3f, %.1f%%, top-5 %.1f%%", v.Loss, 100*v.Accuracy, 100*v.Top5)
	}
	return text
}

func accuracyText(s train.Status) string {
	if s.Validation.Samples == 0 {
		return fmt.Sprintf("training accuracy %.4f", s.Train.Accuracy)
	}
	return fmt.Sprintf("accuracy %.4f, at best %.4f", s.Validation.Accuracy, s.Best.Accuracy)
}
