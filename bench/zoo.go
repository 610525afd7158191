package main

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/npy"
)

// zooModels are the names that peers/zoo.py knows. All take images, but for the last.
var zooModels = []string{
	"resnet50", "mobilenetv3_large_100", "efficientnet_b0", "convnext_tiny", "vit_small_patch16_224", zooEncoder,
}

const (
	zooEncoder = "minilm"
	zooTokens  = 128
	zooThreads = "2"

	zooMeanTarget  = 1.2  // for the geometric mean of Gaggle's rates over the faster peer's
	zooLeastTarget = 0.95 // for each of those ratios,
	zooShareTarget = 0.85 // unless Gaggle reaches this share of the limit for matrix products
)

// zooOptions holds the flags of the suites zoo, zoo-train and int8.
type zooOptions struct {
	models string // with commas between them; empty means all
	dir    string // keeps the ONNX files; empty means a scratch folder
}

// names returns the chosen models.
func (o zooOptions) names() ([]string, error) {
	if o.models == "" {
		return zooModels, nil
	}
	names := strings.Split(o.models, ",")
	for _, name := range names {
		if !slices.Contains(zooModels, name) {
			return nil, fmt.Errorf("there is no model named %q: expected %s", name, strings.Join(zooModels, ", "))
		}
	}
	return names, nil
}

// A zooModel is an exported model.
type zooModel struct {
	name                  string
	file                  string // that Gaggle runs
	onnxRuntime, openVINO string // the peers' files
}

// zoo runs ONNX files, against the faster of ONNX Runtime and OpenVINO.
func (b *bench) zoo() error {
	models, err := b.exportZoo()
	if err != nil {
		return err
	}
	var ratios []float64
	for _, m := range models {
		more, err := b.compareZooSpeeds(m)
		if err != nil {
			return err
		}
		ratios = append(ratios, more...)
	}
	b.report.add(meanRow(ratios).ratioAtLeast(zooMeanTarget))

	for _, m := range models {
		if err := b.compareFirstAnswers(m); err != nil {
			return err
		}
	}
	return nil
}

// exportZoo returns the chosen models.
func (b *bench) exportZoo() ([]zooModel, error) {
	names, err := b.zooOptions.names()
	if err != nil {
		return nil, err
	}
	return b.exportModels(names...)
}

// exportModels returns some models of the zoo, and writes the files that are missing.
func (b *bench) exportModels(names ...string) ([]zooModel, error) {
	dir := b.zooOptions.dir
	if dir == "" {
		dir = b.dir
	}

	var models []zooModel
	var missing []string
	for _, name := range names {
		file := filepath.Join(dir, name+".onnx")
		models = append(models, zooModel{name: name, file: file, onnxRuntime: file, openVINO: file})
		if _, err := os.Stat(file); err != nil {
			missing = append(missing, name)
		}
	}
	if missing == nil {
		return models, nil
	}
	progress("exporting %s", strings.Join(missing, ", "))
	_, err := b.run(b.peer("zoo", "zoo.py", dir).withArgs(missing...))
	return models, err
}

// compareZooSpeeds reports a model's rows, and returns its ratio at each size of batch.
// The machine's speed drifts, so the limit is measured before and after, and the greater one counts.
func (b *bench) compareZooSpeeds(m zooModel) (ratios []float64, err error) {
	gflop, err := b.gflopOf(m)
	if err != nil {
		return nil, err
	}
	before, err := b.productLimit()
	if err != nil {
		return nil, err
	}
	var rows []row
	for _, batch := range []int{1, 8} {
		r, err := b.zooRates(m, batch)
		if err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	after, err := b.productLimit()
	if err != nil {
		return nil, err
	}

	for _, r := range rows {
		speed, share := judgeZooRates(r, gflop, max(before, after))
		b.report.add(speed)
		b.report.add(share)
		ratios = append(ratios, r.ratio)
	}
	return ratios, nil
}

// judgeZooRates returns a row of rates with its verdict, and a row of the same as shares of a limit in GFLOP/s.
func judgeZooRates(rates row, gflopPerRow, limit float64) (speed, share row) {
	percent := 100 * gflopPerRow / limit
	what := fmt.Sprintf("  at %.3g GFLOP a row, %% of the limit of %.0f GFLOP/s", gflopPerRow, limit)
	share = pairRow(what, rates.ours*percent, rates.peer*percent)
	speed = rates.ratioAtLeast(zooLeastTarget)
	if speed.verdict == missed && share.ours >= 100*zooShareTarget {
		return rates, share.atLeast(100 * zooShareTarget)
	}
	return speed, share
}

// zooRates returns Gaggle's median rate beside that of the faster peer.
func (b *bench) zooRates(m zooModel, batch int) (row, error) {
	const (
		rounds  = 5
		seconds = "1"
	)
	inputs, err := b.writeZooInputs(m, batch)
	if err != nil {
		return row{}, err
	}
	peer := func(runtime, file string) command {
		return offline(b.peer("zoo", "infer_zoo.py", runtime, zooThreads, seconds, file, inputs))
	}
	sides := []side[throughput]{
		b.throughputOf("Gaggle", b.benchInfer(m, batch).withArgs("--seconds", seconds)),
		b.throughputOf("ONNX Runtime", peer("onnxruntime", m.onnxRuntime)),
		b.throughputOf("OpenVINO", peer("openvino", m.openVINO).withoutJemalloc()), // on which it crashes
	}
	what := fmt.Sprintf("%s, batch %d", m.name, batch)
	readings, err := alternate(what, b.rounds(rounds), sides...)
	if err != nil {
		return row{}, err
	}

	faster := fastestPeer(readings)
	what = fmt.Sprintf("%s, rows/s (%s)", what, sides[faster].name)
	return rateRow(what, medianRate(readings[0]), medianRate(readings[faster])), nil
}

// fastestPeer returns the number of the side with the best median rate. Side 0 is Gaggle, and does not count.
func fastestPeer(readings [][]throughput) int {
	rates := column(readings[1:], medianRate)
	return 1 + slices.Index(rates, slices.Max(rates))
}

func (b *bench) benchInfer(m zooModel, batch int) command {
	c := b.gaggle("bench", "infer", "--model", m.file, "--threads", zooThreads, "--batch-size", fmt.Sprint(batch))
	if m.name == zooEncoder {
		return c.withArgs("--dim", fmt.Sprint("tokens=", zooTokens))
	}
	return c
}

// writeZooInputs writes a batch like the one that gaggle bench infer makes up, and returns the file's path.
func (b *bench) writeZooInputs(m zooModel, batch int) (string, error) {
	path := filepath.Join(b.dir, "inputs.npz")
	if m.name == zooEncoder {
		ones := tensor.Of(slices.Repeat([]int64{1}, batch*zooTokens), batch, zooTokens)
		return path, npy.WriteArchiveFile(path, map[string]tensor.Tensor{"input_ids": ones, "attention_mask": ones})
	}
	random := mix.Rand(0, "zoo")
	pixels := make([]float32, batch*3*224*224)
	for i := range pixels {
		pixels[i] = float32(random.NormFloat64())
	}
	return path, npy.WriteArchiveFile(path, map[string]tensor.Tensor{"images": tensor.Of(pixels, batch, 3, 224, 224)})
}

// gflopOf returns the arithmetic in a row's convolutions and matrix products, if they were computed directly.
func (b *bench) gflopOf(m zooModel) (gflop float64, err error) {
	r, err := b.run(b.benchInfer(m, 1).withArgs("--profile", "--seconds", "0"))
	if err != nil {
		return 0, err
	}
	for _, layer := range r.records {
		rate, _ := layer["gflops"].(float64) // absent for a layer with no products
		ms, _ := layer["ms"].(float64)
		gflop += rate * ms / 1e3
	}
	if gflop == 0 {
		return 0, fmt.Errorf("%s: expected layers with their GFLOP/s, found none", r.source)
	}
	return gflop, nil
}

// productLimit returns the GFLOP/s of the best of the peers' matrix products.
func (b *bench) productLimit() (float64, error) {
	r, err := b.run(offline(b.peer("zoo", "matmul_limit.py", zooThreads).withoutJemalloc()))
	if err != nil {
		return 0, err
	}
	progress("matrix products, GFLOP/s: %v", r.records)
	return r.number("gflops")
}

// meanRow returns a row whose ratio is the geometric mean of some.
func meanRow(ratios []float64) row {
	mean := soloRow(fmt.Sprintf("The geometric mean of those %d ratios", len(ratios)), math.NaN())
	mean.ratio = geometricMean(ratios)
	return mean
}

func geometricMean(values []float64) float64 {
	var logs float64
	for _, x := range values {
		logs += math.Log(x)
	}
	return math.Exp(logs / float64(len(values)))
}
