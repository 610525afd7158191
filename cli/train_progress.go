package cli

import (
	"fmt"
	"time"

	"github.com/gaggle-ml/gaggle/cli/internal/term"
	"github.com/gaggle-ml/gaggle/train"
)

// A trainProgress shows how a run is going. Speeds count only this process's steps, not those before a resume.
type trainProgress struct {
	display  *term.Display
	epochs   int
	headOnly bool // then the steps are too small a part of the work to report on
	start    time.Time
	first    train.Status // at start
}

// begin starts the clock.
func (p *trainProgress) begin(s train.Status) {
	p.start = time.Now()
	p.first = s
}

// show draws the progress bar, if that is due. The trainer calls it after each step.
func (p *trainProgress) show(s train.Status) {
	if !p.display.Due() {
		return
	}
	took := time.Since(p.start)
	rate := float64(s.Samples-p.first.Samples) / took.Seconds()
	perStep := float64(took) / float64(s.Steps-p.first.Steps)
	stepsLeft := float64(s.TotalSteps - s.Steps)
	left := time.Duration(min(perStep*stepsLeft, 1<<62)) // the limit keeps it from overflowing

	separator := ", "
	if p.display.IsTerminal() { // one line would not fit in 80 columns
		separator = "\n"
	}
	label := fmt.Sprintf("epoch %d of %d", s.Epoch, p.epochs)
	detail := fmt.Sprintf("%v left%s%s, %s images/s",
		left.Round(time.Second), separator, scoreText(s.Train), rateText(rate))
	p.display.Progress(label, int64(s.Steps), int64(s.TotalSteps), detail)
}

// end shows and returns the share of the time that went to each part of the work, and the images a second of the steps.
func (p *trainProgress) end(s train.Status) (shares map[string]float64, rate float64) {
	spent := s.Spent
	inSteps := spent.Data + spent.Compute + spent.Ranks
	rate = float64(s.Samples-p.first.Samples) / max(inSteps, time.Nanosecond).Seconds()

	total := max(inSteps+spent.Other, time.Nanosecond).Seconds()
	shares = map[string]float64{
		"data":    spent.Data.Seconds() / total,
		"compute": spent.Compute.Seconds() / total,
		"ranks":   spent.Ranks.Seconds() / total,
		"other":   spent.Other.Seconds() / total,
	}

	if s.Steps > p.first.Steps && !p.headOnly {
		p.display.Printf("%s images/s, not counting validating and saving.", rateText(rate))
		p.display.Printf("Time: %.0f%% compute, %.0f%% data, %.0f%% waiting for ranks, %.0f%% validating and saving.",
			100*shares["compute"], 100*shares["data"], 100*shares["ranks"], 100*shares["other"])
	}
	return shares, rate
}

// statusFields returns an epoch's line of JSON.
func statusFields(s train.Status) fields {
	line := fields{
		"epoch":          s.Epoch,
		"steps":          s.Steps,
		"samples":        s.Samples,
		"loss":           s.Train.Loss,
		"train_accuracy": s.Train.Accuracy,
		"accuracy":       nil,
	}
	if v := s.Validation; v.Samples > 0 {
		line["accuracy"] = v.Accuracy
		line["top5"] = v.Top5
		line["val_loss"] = v.Loss
		line["val_samples"] = v.Samples
		line["best_accuracy"] = s.Best.Accuracy
	}
	if s.Best.Balanced > 0 {
		line["balanced_accuracy"] = s.Validation.Balanced
		line["best_balanced_accuracy"] = s.Best.Balanced
	}
	return line
}

// epochText returns an epoch's line for people, which fits in 80 columns.
func epochText(s train.Status) string {
	text := fmt.Sprintf("epoch %d: %s", s.Epoch, scoreText(s.Train))
	v := s.Validation
	if v.Samples == 0 {
		return text
	}
	text += fmt.Sprintf("; validation loss %.3f, %.1f%%", v.Loss, 100*v.Accuracy)
	if v.Balanced > 0 {
		return text + fmt.Sprintf(", balanced %.1f%%", 100*v.Balanced)
	}
	return text + fmt.Sprintf(", top-5 %.1f%%", 100*v.Top5)
}

// accuracyText gives the accuracy in validation or, if there was none, in training.
func accuracyText(s train.Status) string {
	if s.Validation.Samples == 0 {
		return fmt.Sprintf("training accuracy %.4f", s.Train.Accuracy)
	}
	if s.Best.Balanced > 0 {
		return fmt.Sprintf("balanced accuracy %.4f, at best %.4f", s.Validation.Balanced, s.Best.Balanced)
	}
	return fmt.Sprintf("accuracy %.4f, at best %.4f", s.Validation.Accuracy, s.Best.Accuracy)
}

func scoreText(s train.Score) string {
	return fmt.Sprintf("loss %.3f, %.1f%% right", s.Loss, 100*s.Accuracy)
}

func rateText(rate float64) string {
	if rate < 100 {
		return fmt.Sprintf("%.1f", rate)
	}
	return fmt.Sprintf("%.0f", rate)
}
