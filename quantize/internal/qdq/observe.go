package qdq

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// stats describes the values that a node took during calibration. Its size does not depend on the number of rows.
type stats struct {
	axis      int // of the channels
	channels  []channel
	count     int // of the values in each channel
	histogram histogram
}

type channel struct {
	low, high    float32 // they include 0
	sum, squares float64
}

func (s *stats) mean(c int) float64 { return s.channels[c].sum / float64(max(s.count, 1)) }

func (s *stats) variance(c int) float64 {
	return max(s.channels[c].squares/float64(max(s.count, 1))-s.mean(c)*s.mean(c), 0)
}

// observe runs the float graph on each row, and keeps the statistics of every value that may be quantized.
func (q *Quantizer) observe(rows Rows, threads int) (err error) {
	q.net, q.weights, err = newNet(q.graph, q.weights)
	if err != nil {
		return err
	}
	probes := q.probes()
	runner, err := link.View(q.net, probes).(*nn.Net).Runner(nn.PlanConfig{Threads: threads})
	if err != nil {
		return err
	}
	defer runner.Close()

	seen := 0
	for inputs, err := range rows {
		if err != nil {
			return err
		}
		values, err := runner.Run(inputs)
		if err != nil {
			return err
		}
		var group errgroup.Group
		group.SetLimit(cmp.Or(threads, runtime.GOMAXPROCS(0)))
		finite := make([]bool, len(probes.Outputs))
		for i, p := range probes.Outputs {
			group.Go(func() error {
				finite[i] = q.stats[p.Node].add(values[p.Name])
				return nil
			})
		}
		_ = group.Wait() // none fails
		if i := slices.Index(finite, false); i >= 0 {
			return fmt.Errorf("a row for calibration gives values that are not finite, at %s", probes.Outputs[i].Node.Name)
		}
		seen++
	}
	if seen == 0 {
		return errors.New("there are no rows to calibrate on")
	}
	return nil
}

// probes returns the float graph with the values that may be quantized for outputs, and starts their statistics.
func (q *Quantizer) probes() *graph.Graph {
	ranges := q.place(func(int) bool { return true }).ranges
	g := &graph.Graph{Nodes: slices.Clone(q.graph.Nodes), Inputs: q.graph.Inputs, Params: q.graph.Params}
	q.stats = map[*graph.Node]*stats{}
	for i, n := range g.Nodes {
		if ranges[n] != nil {
			q.stats[n] = &stats{axis: -1}
			g.Outputs = append(g.Outputs, graph.Port{Name: strconv.Itoa(i), Node: n})
		}
	}
	for _, n := range slices.Backward(q.layers) {
		if isProduct(n) {
			q.stats[n.In[0]].axis = n.ChannelAxis()
		}
	}
	g.Prune()
	return g
}

// add counts the elements of a value, and reports whether they are finite.
func (s *stats) add(t tensor.Tensor) bool {
	values := floats(t)
	if !scores.Finite(values) {
		return false
	}
	s.histogram.add(values)
	if s.axis < 0 || len(values) == 0 {
		return true
	}

	count, run := t.Shape()[s.axis], graph.Size(t.Shape()[s.axis+1:])
	if s.channels == nil {
		s.channels = make([]channel, count)
	}
	s.count += len(values) / count
	for block := range slices.Chunk(values, count*run) {
		for c := range s.channels {
			s.channels[c].add(block[c*run:][:run])
		}
	}
	return true
}

func (c *channel) add(values []float32) {
	low, high, sum, squares := c.low, c.high, c.sum, c.squares
	for _, v := range values {
		if v < low {
			low = v
		}
		if v > high {
			high = v
		}
		sum += float64(v)
		squares += square(v)
	}
	*c = channel{low, high, sum, squares}
}
