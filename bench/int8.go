package main

import (
	"os"
	"path/filepath"
	"strings"
)

const (
	int8MeanTarget  = 1.1 // for the geometric mean of Gaggle's rates over the faster peer's
	int8LeastTarget = 0.9 // for each of those ratios
	int8Rows        = 4   // to calibrate on; their number does not change a model's speed
)

// int8 runs the zoo in 8 bits, against the faster of ONNX Runtime and OpenVINO. Each side quantises for itself.
func (b *bench) int8() error {
	models, err := b.exportZoo()
	if err != nil {
		return err
	}
	var ratios []float64
	for _, m := range models {
		m, err := b.quantizeZooModel(m)
		if err != nil {
			return err
		}
		for _, batch := range []int{1, 8} {
			r, err := b.zooRates(m, batch)
			if err != nil {
				return err
			}
			b.report.add(r.ratioAtLeast(int8LeastTarget))
			ratios = append(ratios, r.ratio)
		}
	}
	b.report.add(meanRow(ratios).ratioAtLeast(int8MeanTarget))
	return nil
}

// quantizeZooModel returns a model's int8 files. The peers' are kept beside the float file, and Gaggle's is made anew.
// The weights are random, so accuracy means nothing, and no layer is kept in float32 for its sake.
func (b *bench) quantizeZooModel(float zooModel) (zooModel, error) {
	inputs, err := b.writeZooInputs(float, int8Rows)
	if err != nil {
		return zooModel{}, err
	}
	stem := strings.TrimSuffix(float.file, ".onnx")
	m := zooModel{
		name:        float.name,
		file:        filepath.Join(b.dir, float.name+"-int8"),
		onnxRuntime: stem + ".onnxruntime.onnx",
		openVINO:    stem + ".openvino.xml",
	}
	for runtime, file := range map[string]string{"onnxruntime": m.onnxRuntime, "openvino": m.openVINO} {
		if _, err := os.Stat(file); err == nil {
			continue
		}
		progress("quantising %s for %s", m.name, runtime)
		quantize := b.peer("zoo", "quantize_zoo.py", runtime, float.file, inputs, file)
		if _, err := b.run(offline(quantize.withoutJemalloc())); err != nil {
			return zooModel{}, err
		}
	}
	_, err = b.run(b.gaggle("models", "quantize", float.file, "--inputs", inputs, "--out", m.file, "--max-drop", "1"))
	return m, err
}
