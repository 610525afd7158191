package main

import (
	"fmt"
	"os"
	"path/filepath"
)

// The sizes of the folders that head searches on.
const (
	headImages    = 1000 // to learn from, and as many again that stay unseen
	headNewImages = 50   // that arrive by the second night
	firstUnseen   = 5000 // of the test images; the default space was chosen on earlier ones
)

// A headRun is a reading of the daily cycle with --head-only. Each time is that of a whole command.
type headRun struct {
	first, eval, second float64 // seconds
	model               string  // the folder of the first night's winner
}

func (r headRun) String() string {
	return fmt.Sprintf("first night %.2f s, eval %.2f s, second night %.2f s", r.first, r.eval, r.second)
}

// head measures gaggle tune --head-only on folders of Fashion-MNIST's images, with a small backbone and a larger one.
func (b *bench) head() error {
	if _, err := b.headTimes("timm/resnet18.a1_in1k", 3); err != nil {
		return err
	}
	const dinov2 = "facebook/dinov2-small"
	run, err := b.headTimes(dinov2, 1)
	if err != nil {
		return err
	}
	return b.headAccuracy(dinov2, run)
}

// headTimes reports what the two nights cost with a model of the Hub, and returns the last reading.
func (b *bench) headTimes(repository string, rounds int) (headRun, error) {
	const (
		searchTarget = 1.4 // passes of eval
		nightTarget  = 0.2 // first nights
	)
	gaggle := side[headRun]{"Gaggle", func(int) (headRun, error) { return b.twoNights("hf://" + repository) }}
	readings, err := alternate("Head-only search of "+repository, b.rounds(rounds), gaggle)
	if err != nil {
		return headRun{}, err
	}
	runs := readings[0]
	first := median(column(runs, func(r headRun) float64 { return r.first }))
	eval := median(column(runs, func(r headRun) float64 { return r.eval }))
	second := median(column(runs, func(r headRun) float64 { return r.second }))

	label := fmt.Sprintf("Head-only search of %s, seconds (one eval)", filepath.Base(repository))
	b.report.add(costRow(label, first, eval).ratioAtMost(searchTarget))
	b.report.add(costRow("  a night with 5% new files, seconds (the first)", second, first).ratioAtMost(nightTarget))
	return runs[len(runs)-1], nil
}

// twoNights runs the default search, scores its winner on the same images, adds files, and searches again.
// It begins with a cache that holds the model, and no features.
func (b *bench) twoNights(model string) (headRun, error) {
	dir, err := os.MkdirTemp(b.dir, "head-")
	if err != nil {
		return headRun{}, err
	}
	photos, registry := filepath.Join(dir, "photos"), filepath.Join(dir, "models")
	run := func(args ...string) (result, error) {
		return b.run(b.gaggle(args...).withEnv("GAGGLE_CACHE=" + filepath.Join(dir, "cache")))
	}
	if _, err := run("models", "show", model); err != nil {
		return headRun{}, err
	}
	if err := b.writeFashion(photos, trainingSplit, 0, headImages); err != nil {
		return headRun{}, err
	}

	first, err := run("tune", "--data", photos, "--init", model, "--head-only", "--model-dir", registry, "--name", "head")
	if err != nil {
		return headRun{}, err
	}
	winner := filepath.Join(registry, "head", "1")
	eval, err := run("eval", winner, "--data", photos)
	if err != nil {
		return headRun{}, err
	}

	if err := b.writeFashion(photos, trainingSplit, headImages, headImages+headNewImages); err != nil {
		return headRun{}, err
	}
	second, err := run("tune", "--data", photos, "--from-existing", "--model-dir", registry)
	if err != nil {
		return headRun{}, err
	}
	if _, err := second.where("samples", float64(headNewImages)); err != nil {
		return headRun{}, err
	}
	return headRun{first: first.seconds, eval: eval.seconds, second: second.seconds, model: winner}, nil
}

// headAccuracy scores a first night's winner on unseen images, beside logistic regression on transformers' features.
// The peer learns from all the images, where the search keeps a fifth of them for validation.
func (b *bench) headAccuracy(repository string, run headRun) error {
	const margin = 0.01
	photos, unseen := filepath.Join(b.dir, "head-photos"), filepath.Join(b.dir, "head-unseen")
	if err := b.writeFashion(photos, trainingSplit, 0, headImages); err != nil {
		return err
	}
	if err := b.writeFashion(unseen, testSplit, firstUnseen, firstUnseen+headImages); err != nil {
		return err
	}
	ours, err := b.run(b.gaggle("eval", run.model, "--data", unseen))
	if err != nil {
		return err
	}
	ourAccuracy, err := ours.number("accuracy")
	if err != nil {
		return err
	}

	peer, err := b.run(b.peer("zoo", "head_sklearn.py", repository, photos, unseen))
	if err != nil {
		return err
	}
	peerAccuracy, err := peer.number("accuracy")
	if err != nil {
		return err
	}
	peerSeconds, err := peer.number("seconds")
	if err != nil {
		return err
	}

	const rounding = 1e-9 // so that a gap of just the margin is within it
	accuracy := pairRow("  its accuracy on unseen images (scikit-learn)", ourAccuracy, peerAccuracy)
	b.report.add(accuracy.judged("−0.01", ourAccuracy >= peerAccuracy-margin-rounding))
	b.report.add(timeRow("  its first night, seconds (transformers and one fit)", run.first, peerSeconds))
	return nil
}
