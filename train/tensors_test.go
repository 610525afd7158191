package train_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/mix"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/vision"
)

var losses = []nn.Loss{nn.CrossEntropy, nn.NLL, nn.MSE, nn.BCE}

func normals(name string, shape ...int) tensor.Tensor {
	r, values := mix.Rand(0, name), make([]float32, graph.Size(shape))
	for i := range values {
		values[i] = float32(r.NormFloat64())
	}
	return tensor.Of(values, shape...)
}

// mixedModel gives 3 outputs for some masked ids, of any number, and 2 floats. It has a second output too.
func mixedModel(loss nn.Loss) *models.Model {
	var b graph.Builder
	weights := data.Tensors{"table": normals("table", 7, 3), "w": normals("w", 3, 2)}
	weight := func(name string) *graph.Node { return b.Param(&graph.Param{Name: name, Shape: weights[name].Shape()}) }
	free, tokens := []int{graph.Unknown, graph.Unknown}, []string{"batch", "tokens"}
	ids, mask := b.Input("ids", tensor.I64, free, tokens), b.Input("mask", tensor.Bool, free, tokens)
	x := b.Input("x", tensor.F32, []int{graph.Unknown, 2}, []string{"batch", ""})

	embedded := b.Add(graph.Gather, 0, weight("table"), b.Add(graph.Where, nil, mask, ids, b.Const(tensor.Scalar[int64](0))))
	out := b.Add(graph.Add, nil, b.Add(graph.ReduceMean, false, embedded, b.Ints(1)), b.Add(graph.Linear, nil, x, weight("w")))
	if loss == nn.NLL {
		out = b.Add(graph.LogSoftmax, 1, out)
	}
	b.Output("scores", out, nil)
	b.Output("embedded", embedded, nil)
	OK(b.Err)
	info := models.Info{Architecture: models.Architecture{Name: "mixed"}, Kind: models.TensorModel}
	return &models.Model{Info: info, Net: Must(link.NewNet(&b.Graph, weights)).(*nn.Net)}
}

// mixedData has targets that follow from x.
func mixedData(loss nn.Loss, rows, tokens int) data.Dataset[data.Tensors] {
	r, x := mix.Rand(0, "ids"), normals("x", rows, 2)
	ids, mask := make([]int64, rows*tokens), make([]bool, rows*tokens)
	for i := range ids {
		ids[i], mask[i] = r.Int64N(7), i%tokens == 0 || r.IntN(4) > 0
	}
	var labels []int32
	var signs []bool
	var values []float64
	for row := range slices.Chunk(Must(tensor.Values[float32](x)), 2) {
		want := []float64{float64(row[0]), float64(row[1]), float64(-row[0] - row[1])}
		labels = append(labels, int32(slices.Index(want, slices.Max(want))))
		signs = append(signs, want[0] > 0, want[1] > 0, want[2] > 0)
		values = append(values, want...)
	}
	target := map[nn.Loss]tensor.Tensor{nn.MSE: tensor.Of(values, rows, 3), nn.BCE: tensor.Of(signs, rows, 3)}[loss]
	if loss.TakesLabels() {
		target = tensor.Of(labels)
	}
	return Must(data.FromTensors(data.Tensors{
		"ids": tensor.Of(ids, rows, tokens), "mask": tensor.Of(mask, rows, tokens), "x": x, "target": target,
	}))
}

// runMixed trains on some ranks, and returns rank 0's weights. The run stops after a step, unless that is 0.
func runMixed(t *testing.T, loss nn.Loss, c train.Config, ranks, stopAt int) (weights data.Tensors, s train.Status) {
	t.Helper()
	d := train.Tensors{Loss: loss, Data: mixedData(loss, 41, 5), Validation: mixedData(loss, 70, 3)}
	c.BatchSize, c.Epochs, c.Optimizer = 8, 4, optim.SGD{LR: 0.3, Momentum: 0.5}
	OK(dist.Local(t.Context(), ranks, func(ctx context.Context, g *dist.Group) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		m, c := mixedModel(loss), c
		c.Group, c.Progress = g, func(s train.Status) {
			if s.Steps == stopAt {
				cancel()
			}
		}
		status, err := train.RunTensors(ctx, m, d, c)
		if g.Rank() == 0 {
			weights, s = Must(m.Net.Weights()), status
		}
		if stopAt > 0 && errors.Is(err, train.ErrStopped) {
			return nil
		}
		return err
	}))
	return weights, s
}

func TestTensorsTrainAlikeHoweverTheWorkIsCut(t *testing.T) {
	for _, loss := range losses {
		want, s := runMixed(t, loss, train.Config{Threads: 1}, 1, 0)
		before := Must(train.EvaluateTensors(t.Context(), mixedModel(loss), mixedData(loss, 70, 3), loss, train.EvalConfig{}))
		if v := s.Validation; v.Samples != 70 || v.Loss > 0.7*before.Loss || (v.Accuracy > 0.6) == (loss == nn.MSE) {
			t.Errorf("%v went from %+v to %+v", loss, before, v)
		}
		if got, _ := runMixed(t, loss, train.Config{Threads: 2, Workers: 3}, 1, 0); !reflect.DeepEqual(got, want) {
			t.Errorf("%v: threads and workers changed the weights", loss)
		}

		got, cut := runMixed(t, loss, train.Config{Threads: 1, Accumulate: 2}, 3, 0) // the last batch has one row
		if math.Abs(cut.Validation.Loss-s.Validation.Loss) > 1e-4 || cut.Train.Accuracy != s.Train.Accuracy {
			t.Errorf("%v: three ranks gave %+v, and one %+v", loss, cut, s)
		}
		for name := range want {
			near := func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-4 }
			if !slices.EqualFunc(Must(tensor.Values[float32](got[name])), Must(tensor.Values[float32](want[name])), near) {
				t.Errorf("%v: three ranks changed %s", loss, name)
			}
		}
	}
}

func TestTensorsResumeAndSaveWhatTheirLossHas(t *testing.T) {
	for loss, keys := range map[nn.Loss]string{
		nn.NLL: "accuracy epochs loss steps top5 train_accuracy train_loss",
		nn.BCE: "accuracy epochs loss steps train_accuracy train_loss",
		nn.MSE: "epochs loss steps train_loss",
	} {
		whole, cut := t.TempDir(), t.TempDir()
		_, s := runMixed(t, loss, train.Config{Dir: whole, Threads: 1, LogEvery: 4}, 2, 0)
		for _, stopAt := range []int{9, 0} {
			runMixed(t, loss, train.Config{Dir: cut, Threads: 1, LogEvery: 4}, 2, stopAt)
		}
		if !bytes.Equal(read(whole, "model.safetensors"), read(cut, "model.safetensors")) ||
			!reflect.DeepEqual(metrics(whole), metrics(cut)) {
			t.Errorf("%v: a stop changed the run", loss)
		}

		best := Must(models.Load(filepath.Join(cut, "best")))
		if got := strings.Join(slices.Sorted(maps.Keys(best.Metrics)), " "); got != keys {
			t.Errorf("%v: the model's metrics are %s", loss, got)
		}
		score := Must(train.EvaluateTensors(t.Context(), best, mixedData(loss, 70, 3), loss, train.EvalConfig{}))
		if math.Abs(score.Loss-s.Best.Loss) > 1e-9 {
			t.Errorf("%v: the best model scores %+v, want %+v", loss, score, s.Best)
		}
		for _, line := range metrics(cut) {
			_, accuracy := line["accuracy"]
			if v, ok := line["val_loss"].(float64); ok && (accuracy == (loss == nn.MSE) || loss != nn.NLL && v < s.Best.Loss) {
				t.Errorf("%v: the best is %+v, and an epoch %v", loss, s.Best, line)
			}
		}
		if loss == nn.BCE {
			other := train.Tensors{Loss: nn.MSE, Data: mixedData(loss, 41, 5)}
			WantError(t, Err(train.RunTensors(t.Context(), mixedModel(loss), other, train.Config{Dir: cut})), "loss is BCE there")
		}
	}
}

// spoilt gives one sample of a dataset another tensor, or none if that is the zero Tensor.
type spoilt struct {
	data.Dataset[data.Tensors]
	sample int
	name   string
	with   tensor.Tensor
}

func (s spoilt) Read(ctx context.Context, i int, dst *data.Tensors) error {
	*dst = nil
	err := s.Dataset.Read(ctx, i, dst)
	if i == s.sample {
		(*dst)[s.name] = s.with
		maps.DeleteFunc(*dst, func(_ string, t tensor.Tensor) bool { return t.DType() == 0 })
	}
	return err
}

func TestABadSampleIsNamed(t *testing.T) {
	nan := float32(math.NaN())
	for _, c := range []struct {
		loss nn.Loss
		name string
		with tensor.Tensor
		want string
	}{
		{nn.MSE, "x", tensor.Tensor{}, `expected the tensors ["ids" "mask" "x" "target"], found ["ids" "mask" "target"]`},
		{nn.MSE, "target", tensor.Tensor{}, `found ["ids" "mask" "x"]`},
		{nn.MSE, "weight", tensor.Scalar(1.0), `found ["ids" "mask" "target" "weight" "x"]`},
		{nn.MSE, "x", tensor.Of([]float64{1, 2}), `input "x" must be float32[2], found float64[2]`},
		{nn.MSE, "x", tensor.Of([]float32{1, 2}, 1, 2), `input "x" must be float32[2], found float32[1 2]`},
		{nn.MSE, "x", tensor.Of([]float32{1, nan}), `element 1 of input "x" is NaN`},
		{nn.MSE, "ids", tensor.Of([]int64{1, 2, 3}, 1, 3), `found int64[1 3]`},
		{nn.MSE, "ids", tensor.Of([]int64{7, 2, 3}), "index"},
		{nn.MSE, "target", tensor.Of([]float32{1, 2}), `the shape of output "scores", [3], found float32[2]`},
		{nn.MSE, "target", tensor.Of([]float64{1, 2, 1e300}), "element 2 of the target is +Inf"},
		{nn.BCE, "target", tensor.Of([]int8{1, -1, 0}), "element 1 of the target is -1, and BCE's are from 0 to 1"},
		{nn.NLL, "target", tensor.Scalar[uint8](3), "its label is 3, and the model has 3 classes"},
		{nn.NLL, "target", tensor.Scalar[int64](-100), "its label is -100"},
		{nn.NLL, "target", tensor.Scalar(nan), "its label is NaN"},
		{nn.NLL, "target", tensor.Scalar(0.5), "its label is 0.5"},
		{nn.NLL, "target", tensor.Of([]float32{0, 1, 0}), "must be the number of a class, found float32[3]"},
	} {
		for _, sample := range []int{0, 11} {
			d, m := spoilt{mixedData(c.loss, 20, 3), sample, c.name, c.with}, mixedModel(c.loss)
			where := fmt.Sprintf("sample %d: ", sample)
			WantError(t, Err(train.RunTensors(t.Context(), m, train.Tensors{Loss: c.loss, Data: d}, train.Config{})), where, c.want)
			WantError(t, Err(train.EvaluateTensors(t.Context(), m, d, c.loss, train.EvalConfig{})), where, c.want)
		}
	}

	d := train.Tensors{Loss: nn.MSE, Data: spoilt{mixedData(nn.MSE, 20, 3), 4, "ids", tensor.Of([]int64{1})}}
	WantError(t, Err(train.RunTensors(t.Context(), mixedModel(nn.MSE), d, train.Config{})), "sample 4", "int64[3]")
	if s := Must(train.RunTensors(t.Context(), mixedModel(nn.MSE), d, train.Config{MaxSkips: 1})); s.Train.Samples != 19 {
		t.Errorf("with one skipped, an epoch had %d samples", s.Train.Samples)
	}
}

func line(last nn.Func) (*models.Model, data.Dataset[data.Tensors]) {
	m := Must(models.CustomTensors("line", nn.Sequential{&nn.Linear{In: 2, Out: 1}, last}, []int{2}, 0))
	return m, Must(data.FromTensors(data.Tensors{"input": normals("x", 64, 2), "target": tensor.Of(make([]int64, 64))}))
}

func same(x nn.Value) nn.Value { return x }

func TestTensorsRefuseWhatWouldTrainWrongly(t *testing.T) {
	m, d := line(same)
	run := func(loss nn.Loss, c train.Config) error {
		return Err(train.RunTensors(t.Context(), m, train.Tensors{Loss: loss, Data: d}, c))
	}
	WantError(t, run(nn.CrossEntropy, train.Config{}), "two or more classes", "MSE or BCE") // the zero Loss
	WantError(t, run(9, train.Config{}), "no loss 9")
	WantError(t, run(nn.BCE, train.Config{LabelSmoothing: 0.1}), "label smoothing")
	WantError(t, run(nn.MSE, train.Config{Augment: &vision.Augmentation{}}), "Augment")
	WantError(t, run(nn.MSE, train.Config{Validation: Stripes(3)}), "Tensors.Validation")
	m, _ = line(nn.Value.Sigmoid)
	WantError(t, run(nn.BCE, train.Config{}), "ends in a Sigmoid")

	WantError(t, Err(data.FromTensors(nil)), "no tensors")
	WantError(t, Err(data.FromTensors(data.Tensors{"a": tensor.Scalar(1.0)})), `"a" has no axis`)
	WantError(t, Err(data.FromTensors(data.Tensors{"a": normals("", 3), "b": normals("", 2, 3)})), `"b" has 2 rows, and "a" has 3`)
}

func TestByLossPrefersTheLowerAndNeverNaN(t *testing.T) {
	plain, d := line(same)
	worse, _ := line(func(x nn.Value) nn.Value { return x.Scale(2) })
	broken, _ := line(func(x nn.Value) nn.Value { return x.Scale(1e30).Scale(1e30).Softmax() })
	compare := train.ByLoss(d, nn.MSE, train.EvalConfig{})
	for _, live := range []*models.Model{worse, broken} {
		if first, second, err := compare(t.Context(), plain, live); err != nil || !(first > second) {
			t.Errorf("got %v, %v and %v", first, second, err)
		}
	}
	_, _, err := compare(t.Context(), broken, plain)
	WantError(t, err, "the new model's loss is NaN")

	misshapen := Must(models.CustomTensors("pair", &nn.Linear{In: 2, Out: 2}, []int{2}, 0))
	_, _, err = train.ByLoss(d, nn.MSE, train.EvalConfig{MaxSkips: d.Len()})(t.Context(), misshapen, plain)
	WantError(t, err, "the new model was scored on 0")
}

func BenchmarkStepOnTensors(b *testing.B) {
	m := Must(models.CustomTensors("layer", &nn.Linear{In: 384, Out: 10}, []int{384}, 0))
	whole := data.Tensors{"input": normals("x", 3200, 384), "target": tensor.Of(make([]int64, 3200))}
	c := train.Config{Epochs: b.N, MaxSteps: b.N, Threads: 1}
	b.ReportAllocs()
	b.ResetTimer()
	s := Must(train.RunTensors(b.Context(), m, train.Tensors{Data: Must(data.FromTensors(whole))}, c))
	b.ReportMetric(float64(s.Spent.Data.Nanoseconds())/float64(b.N), "ns/load")
}
