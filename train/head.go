package train

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

// A head is the part of a task that fits only a last layer. The task's Net is that layer on scaled features.
type head struct {
	plain    *nn.Net // the same layer on the features as they are, which is what is scored and saved
	features *Features
	scaling  scaling
	best     *bestHead // that has yet to be saved, or nil
}

// A bestHead is the layer as it was after an epoch.
type bestHead struct {
	weights linear
	status  Status
	answers *models.Answers
}

// headTask returns the task of fitting a classifier's last layer. It extracts the features that the data lacks.
func headTask(ctx context.Context, m *models.Model, d examples, c *Config) (task, error) {
	switch {
	case c.Augment != nil:
		return task{}, errors.New("head-only training sees each image once, so it cannot augment them")
	case len(c.Freeze) > 0:
		return task{}, errors.New("head-only training leaves all but the last layer as it is, so it takes none to freeze")
	case isHead(m) && c.Dir != "":
		return task{}, errors.New("a last layer alone has no folder: train the whole model")
	}
	parts, err := split(m)
	if err != nil {
		return task{}, err
	}
	samples, validation, err := matchedImages(m, d, c)
	if err != nil {
		return task{}, err
	}
	config := ExtractConfig{Threads: c.Threads, Workers: c.Workers, MaxSkips: c.MaxSkips, Group: c.Group, Notice: c.Notice}
	features, err := parts.features(ctx, samples.examples, config)
	if err != nil {
		return task{}, err
	}
	first, err := readLinear(parts.head)
	if err != nil {
		return task{}, err
	}
	net, err := link.NewNet(link.Graph(parts.head), first.tensors)
	if err != nil {
		return task{}, err
	}

	h := &head{plain: parts.head, features: features, scaling: newScaling(features.moments(), first.bias != nil)}
	t := task{model: m, net: net.(*nn.Net), head: h}
	t.samples = &vectors{features: features, scaling: &h.scaling, images: samples}
	if validation != nil {
		features, err := parts.features(ctx, validation.examples, config)
		if err != nil {
			return task{}, fmt.Errorf("for validation: %w", err)
		}
		t.validation = &vectors{features: features}
	}
	return t, nil
}

// begin gives the task's Net its first weights. They are the model's, unless those do no better than a guess, as a new
// layer's do. Then they are zero, since random ones may be far too large for these features.
func (h *head) begin(ctx context.Context, net *nn.Net, threads int) error {
	config := EvalConfig{Threads: threads, MaxSkips: h.features.Len()}
	score, err := layerTask(h.plain).evaluate(context.WithoutCancel(ctx), &vectors{features: h.features}, config)
	if err != nil {
		return err
	}
	l, err := readLinear(h.plain)
	if err != nil {
		return err
	}
	if score.Loss < math.Log(float64(l.classes)) {
		h.scaling.unfold(l)
	} else {
		clear(l.weight)
		clear(l.bias)
	}
	return net.SetWeights(l.tensors)
}

// update gives the plain layer, and the model, what the task's Net has learnt.
func (h *head) update(net *nn.Net, m *models.Model) error {
	l, err := readLinear(net)
	if err != nil {
		return err
	}
	h.scaling.fold(l)
	return h.set(l, m)
}

func (h *head) set(l linear, m *models.Model) error {
	if err := h.plain.SetWeights(l.tensors); err != nil || isHead(m) {
		return err
	}
	return link.CopyWeights(m.Net, h.plain)
}

// layerTask returns a task that scores a last layer on features.
func layerTask(layer *nn.Net) *task { return &task{model: &models.Model{}, net: layer} }

// keepHead stands in for saveEpoch. An epoch costs far less than writing the backbone, so the best layer waits in memory
// for the next checkpoint, and the last for the end of the run.
func (t *Trainer) keepHead(best bool) error {
	if best {
		weights, err := readLinear(t.head.plain)
		if err != nil {
			return err
		}
		t.head.best = &bestHead{weights, t.at.Status, t.at.Answers}
	}
	if t.lastStepTaken() {
		if err := t.saveModel(t.config.Dir, t.at.Status); err != nil {
			return err
		}
	}
	return t.logEpoch()
}

// saveBestHead writes the model with the best layer, if that has yet to be done. No checkpoint may come before it, since
// a resumed run could not get that layer back.
func (t *Trainer) saveBestHead() error {
	h := t.head
	if h == nil || h.best == nil {
		return nil
	}
	latest, err := readLinear(h.plain)
	if err != nil {
		return err
	}
	if err := h.set(h.best.weights, t.model); err != nil {
		return err
	}
	info := t.model.Info
	t.model.Answers = h.best.answers
	err = t.saveBest(h.best.status)
	t.model.Info = info
	h.best = nil
	return errors.Join(err, h.set(latest, t.model))
}

// vectors is the source of a last layer.
type vectors struct {
	labelled
	features *Features
	scaling  *scaling // nil leaves them as they are
	images   *images  // that they came from; only describe needs them
}

func (v *vectors) Len() int { return v.features.Len() }

func (v *vectors) RowSize() int { return v.features.table.width }

func (v *vectors) ReadRow(_ context.Context, i int, dst []float32) (label int, err error) {
	label, err = v.features.readVector(i, dst)
	if v.scaling != nil {
		v.scaling.apply(dst)
	}
	return label, err
}

func (v *vectors) attach(l *data.Loader) {
	l.Rows = v
	l.Workers = 0 // a vector is quicker to copy than to hand over
}

func (v *vectors) describe(ctx context.Context, s settings, dataID string) error {
	s.set("head-only", true)
	s.set("backbone", digest(v.features.table.backbone))
	return v.images.describe(ctx, s, dataID)
}
