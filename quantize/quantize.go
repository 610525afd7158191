// Package quantize makes models that compute in 8-bit integers, and checks them against their sources.
//
// It calibrates on some rows, and compares the two models on others. If the new one is too much worse, it keeps the
// most sensitive layers in float32 until it is not. The same model, rows and seed give the same bytes.
//
// # Method
//
// Batch norms and scales are folded into the layer before them. The weights of convolutions, linear layers and
// embedding tables get a scale for each output channel or row. Those of dense layers use about 7 bits, with which AVX2
// is fastest. A window's weights are rounded so that their errors cancel, and each bias makes up for the mean error
// that is left.
//
// An activation has one scale and zero point, which may clip its rarest values. Channels that are much larger than the
// others are first evened out, by moving a factor into the weights on both sides.
//
// A convolutional network stays in 8 bits between its layers. In one with layer norms, such as a transformer or
// ConvNeXt, the residual stream, the norms, attention and depthwise layers stay in float32.
package quantize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/quantize/internal/qdq"
)

// DefaultMaxDrop is what a [Config] allows unless it says otherwise.
const DefaultMaxDrop = 0.01

// Config says how to quantize.
type Config struct {
	// MaxDrop is how far a classifier's accuracy may fall, or any other model's agreement from 1.
	// 0 means [DefaultMaxDrop].
	MaxDrop float64
	Rows    int    // the most to calibrate on; 0 means 128
	Seed    uint64 // chooses the rows

	Threads  int // 0 means GOMAXPROCS
	Workers  int // goroutines that load images ahead
	MaxSkips int // how many damaged samples a pass may leave out

	Progress func(task string, done, total int) // may be nil
}

func (c Config) withDefaults() Config {
	c.MaxDrop = cmp.Or(c.MaxDrop, DefaultMaxDrop)
	c.Rows = cmp.Or(max(c.Rows, 0), 128)
	if c.Progress == nil {
		c.Progress = func(string, int, int) {}
	}
	return c
}

// A Result compares a quantized model with its source.
type Result struct {
	Calibrated, Compared int // how many rows each took

	// Labelled is whether there are accuracies, which takes a classifier and its examples.
	Labelled                bool
	Accuracy, FloatAccuracy float64
	// Agreement is, if Labelled, the share of the rows for which both models choose the same class. Otherwise it is
	// that of the output that agrees least: Lin's concordance for floats, which is 1 only if they are equal, and the share
	// that are equal for any other type.
	Agreement float64

	Layers      int      // how many could be quantized
	FloatLayers []string // those that were not, the most sensitive first
}

// drop returns what MaxDrop bounds.
func (r Result) drop() float64 {
	if r.Labelled {
		return r.FloatAccuracy - r.Accuracy
	}
	return 1 - r.Agreement
}

// metrics returns what a quantized model records.
func (r Result) metrics() map[string]float64 {
	metrics := map[string]float64{"agreement": r.Agreement}
	if r.Labelled {
		metrics["accuracy"], metrics["float_accuracy"] = r.Accuracy, r.FloatAccuracy
	}
	return metrics
}

// ErrInaccurate means that a model is too much worse than its source, even with half of its layers in float32.
var ErrInaccurate = errors.New("the model loses too much in int8")

// A job quantizes one model.
type job struct {
	Config
	source      *models.Model
	calibration rows
	compare     func(ctx context.Context, quantized *models.Model) (Result, error)
}

// calibrate returns the source's quantizer.
func (j *job) calibrate(ctx context.Context) (*qdq.Quantizer, error) {
	if j.source.Precision == models.Int8 {
		return nil, errors.New("the model is in int8 already")
	}
	return qdq.New(j.source.Net, j.calibration.each(ctx, "calibrating", j.Progress), j.Threads)
}

// run returns the first model that is good enough, of ever slower ones: all in integers, then with a scale for each
// channel of some values, and then with more and more layers in float.
func (j *job) run(ctx context.Context) (*models.Model, Result, error) {
	q, err := j.calibrate(ctx)
	if err != nil {
		return nil, Result{}, err
	}
	m, r, err := j.attempt(ctx, q, nil)
	if !errors.Is(err, ErrInaccurate) {
		return m, r, err
	}

	refined, refineErr := q.Refine(j.calibration.each(ctx, "calibrating again", j.Progress), j.Threads)
	if refineErr != nil {
		return nil, Result{}, refineErr
	}
	if refined {
		m, r, err = j.attempt(ctx, q, nil)
	}
	if !errors.Is(err, ErrInaccurate) {
		return m, r, err
	}

	sensitive, rankErr := j.bySensitivity(ctx, q)
	if rankErr != nil {
		return nil, Result{}, rankErr
	}
	for kept, most := 0, len(sensitive)/2; kept < most && errors.Is(err, ErrInaccurate); {
		kept = min(kept+max(kept/2, 1), most)
		m, r, err = j.attempt(ctx, q, sensitive[:kept])
	}
	return m, r, err
}

// attempt builds a model with some layers in float, and compares it. If it is too poor, the error is [ErrInaccurate].
func (j *job) attempt(ctx context.Context, q *qdq.Quantizer, float []int) (*models.Model, Result, error) {
	m, err := j.build(q, float)
	if err != nil {
		return nil, Result{}, err
	}
	r, err := j.compare(ctx, m)
	if err != nil {
		return nil, Result{}, err
	}
	names := q.Layers()
	r.Calibrated, r.Layers = j.calibration.count, len(names)
	for _, layer := range float {
		r.FloatLayers = append(r.FloatLayers, names[layer])
	}

	const rounding = 1e-12 // of a difference of two shares
	if !(r.drop() <= j.MaxDrop+rounding) {
		return nil, r, j.refusal(r)
	}
	m.Metrics = r.metrics()
	return m, r, nil
}

// build returns the source with another network, and without its scores.
func (j *job) build(q *qdq.Quantizer, float []int) (*models.Model, error) {
	net, err := q.Build(float)
	if err != nil {
		return nil, err
	}
	m := &models.Model{Info: j.source.Info, Net: net}
	m.Precision, m.Metrics, m.Answers, m.Published = models.Int8, nil, nil, time.Time{}
	m.Labels, m.Seen, m.Config = slices.Clone(m.Labels), slices.Clone(m.Seen), maps.Clone(m.Config)
	if m.Kind == models.Classifier {
		m.Net, err = net.WithInput(j.source.Net.Input())
	}
	return m, err
}

func (j *job) refusal(r Result) error {
	found := fmt.Sprintf("its outputs' agreement with float32 is %.4f", r.Agreement)
	if r.Labelled {
		found = fmt.Sprintf("its accuracy falls from %.4f to %.4f", r.FloatAccuracy, r.Accuracy)
	}
	return fmt.Errorf("%w: with %d of its %d layers in float32, %s on %d rows, and the drop may be at most %.4f",
		ErrInaccurate, len(r.FloatLayers), r.Layers, found, r.Compared, j.MaxDrop)
}

// sensitivityRows is how many of the rows for calibration each layer is tried on.
const sensitivityRows = 8

// bySensitivity returns the layers, in order of how much quantizing each alone disturbs the outputs.
func (j *job) bySensitivity(ctx context.Context, q *qdq.Quantizer) ([]int, error) {
	inputs, err := j.calibration.first(ctx, sensitivityRows)
	if err != nil {
		return nil, err
	}
	var want []tensors
	err = j.runEach(ctx, j.source.Net, inputs, func(_ int, outputs tensors) { want = append(want, outputs) })
	if err != nil {
		return nil, err
	}

	agreements := make([]float64, len(q.Layers()))
	order := make([]int, len(agreements))
	for layer := range agreements {
		j.Progress("trying each layer", layer, len(agreements))
		net, err := q.Only(layer)
		if err != nil {
			return nil, err
		}
		a := newAgreement(len(inputs))
		if err := j.runEach(ctx, net, inputs, func(row int, outputs tensors) { a.add(want[row], outputs) }); err != nil {
			return nil, err
		}
		agreements[layer], order[layer] = a.mean(), layer
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(agreements[a], agreements[b]) })
	return order, nil
}

// runEach passes a network's outputs for each of some inputs to use.
func (j *job) runEach(ctx context.Context, net *nn.Net, inputs []tensors, use func(row int, outputs tensors)) error {
	runner, err := net.Runner(nn.PlanConfig{Threads: j.Threads})
	if err != nil {
		return err
	}
	defer runner.Close()
	for row, in := range inputs {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		outputs, err := runner.Run(in)
		if err != nil {
			return err
		}
		use(row, outputs)
	}
	return nil
}
