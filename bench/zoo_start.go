package main

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"

	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/npy"
)

// A firstAnswer is a reading of a process that loads a model, answers one row, and exits.
type firstAnswer struct{ ms, peakMB float64 }

func (a firstAnswer) String() string { return fmt.Sprintf("%.0f ms in %.0f MB", a.ms, a.peakMB) }

// compareFirstAnswers runs gaggle predict against ONNX Runtime in Python, and checks that their answers agree.
func (b *bench) compareFirstAnswers(m zooModel) error {
	const rounds = 5
	inputs, err := b.writeZooInputs(m, 1)
	if err != nil {
		return err
	}
	ourFile, peerFile := filepath.Join(b.dir, "ours.npz"), filepath.Join(b.dir, "peer.npz")
	gaggle := b.gaggle("predict", m.file, "--threads", zooThreads, "--inputs", inputs, "--outputs", ourFile)
	// jemalloc, as the peers get it, never gives memory back, so here the peer is at its best without.
	python := b.peer("zoo", "predict_onnx.py", zooThreads, m.file, inputs, peerFile).withoutJemalloc()

	readings, err := alternate(m.name+", first answer", b.rounds(rounds),
		b.firstAnswerOf("Gaggle", gaggle), b.firstAnswerOf("ONNX Runtime", python))
	if err != nil {
		return err
	}
	distance, err := distanceBetween(ourFile, peerFile)
	if err != nil {
		return err
	}

	ours, peer := readings[0], readings[1]
	ms := func(a firstAnswer) float64 { return a.ms }
	mb := func(a firstAnswer) float64 { return a.peakMB }
	what := m.name + ", start to first answer, ms (ONNX Runtime)"
	b.report.add(timeRow(what, median(column(ours, ms)), median(column(peer, ms))).ratioAtLeast(1))
	memory := costRow("  its peak memory, MB", slices.Max(column(ours, mb)), median(column(peer, mb)))
	b.report.add(memory.ratioAtMost(1))
	b.report.add(soloRow("  the answers' distance, in millionths of the largest output", 1e6*distance).below(100))
	return nil
}

func (b *bench) firstAnswerOf(name string, c command) side[firstAnswer] {
	return side[firstAnswer]{name, func(int) (firstAnswer, error) {
		r, err := b.run(c)
		return firstAnswer{ms: 1e3 * r.seconds, peakMB: r.peakMB}, err
	}}
}

// distanceBetween returns the greatest difference between two files' outputs, over the peer's largest.
func distanceBetween(ourFile, peerFile string) (float64, error) {
	ours, err := readOutput(ourFile)
	if err != nil {
		return 0, err
	}
	peer, err := readOutput(peerFile)
	if err != nil {
		return 0, err
	}
	if len(ours) != len(peer) {
		return 0, fmt.Errorf("expected %d outputs, as the peer gives, found %d", len(peer), len(ours))
	}
	var farthest, largest float64
	for i, x := range peer {
		farthest = max(farthest, math.Abs(float64(ours[i]-x)))
		largest = max(largest, math.Abs(float64(x)))
	}
	return farthest / largest, nil
}

func readOutput(file string) ([]float32, error) {
	arrays, err := npy.ReadArchiveFile(file)
	if err != nil {
		return nil, err
	}
	return tensor.Values[float32](arrays["output"])
}
