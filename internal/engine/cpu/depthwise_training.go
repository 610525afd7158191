package cpu

import (
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/kernel"
)

// below returns p for a source that holds only some lines, from top on.
func below(p kernel.Depthwise, lines []float32, top int) kernel.Depthwise {
	p.Y.In, p.Y.Before = len(lines)/p.SrcLine, p.Y.Before+top
	return p
}

// within clips a range of lines to those of an image.
func (l layout) within(top, bottom int) (int, int) {
	top = min(max(top, 0), l.height)
	return top, min(max(bottom, top), l.height)
}

// inputReader reads the lines of a convolution's input that a band of its result is made from.
func (c *compiler) inputReader(p *pass, s side, x *value, out layout) *reader {
	p.around = append(p.around, x.buffers...)
	return c.reader(p, x, func(b band) (int, int) {
		top, bottom := b.lines(out)
		return x.within(top*s.stride-s.before, (bottom-1)*s.stride-s.before+(s.size-1)*s.dilation+1)
	})
}

// gradReader reads a band of the gradient of a convolution's result, and the lines that the input's band goes into.
func (c *compiler) gradReader(p *pass, s side, grad *value, in layout) *reader {
	p.around = append(p.around, grad.buffers...)
	return c.reader(p, grad, func(b band) (int, int) {
		top, bottom := b.lines(grad.layout)
		first, end := b.lines(in)
		first, end = ceilDiv(first+s.before-(s.size-1)*s.dilation, s.stride), (end-1+s.before)/s.stride+1
		return grad.within(min(top, first), max(bottom, end))
	})
}

// depthwiseBands is the forward pass of training.
func (c *compiler) depthwiseBands(n *graph.Node) *value {
	x, w := c.lazily(n.In[0], 1), windowOf(n)
	out, f := c.result(n, nil)
	weights, whole := c.matrix(n.In[1]), w.depthwise(x.layout, out.layout)
	p := c.newPass(n)
	src := c.inputReader(p, w.y, x, out.layout)
	p.out = out
	c.join(p, (w.taps()+2*moveCost)*out.size(), func(worker int, b band) {
		lines, first := src.read(worker, b)
		part := below(whole, lines, first)
		top, bottom := b.lines(out.layout)
		c.set.Depthwise(out.from(b.image*out.size()+top*out.line()), lines, weights.data, f.bias.values(), &part,
			top, bottom)
	})
	return out
}

func (c *compiler) depthwiseWeightGrad(n *graph.Node) {
	grad, x, w := c.lazily(n.In[0], 1), c.lazily(n.In[1], 1), windowOf(n.Of)
	whole := w.depthwise(x.layout, grad.layout)
	c.weightGradPass(n, func(p *pass) func([]float32, int, band) {
		inputs, grads := c.inputReader(p, w.y, x, grad.layout), c.gradReader(p, w.y, grad, x.layout)
		return func(sums []float32, worker int, b band) {
			lines, first := inputs.read(worker, b)
			part := below(whole, lines, first)
			from, first := grads.read(worker, b)
			top, bottom := b.lines(grad.layout)
			c.set.DepthwiseGrad(sums, lines, from[(top-first)*grad.line():], &part, top, bottom)
		}
	})
}

// slide returns the window that gives a phase of the input's gradient from a side of the result's.
func (p phase) slide(pixels int) kernel.Slide {
	s := kernel.Slide{In: pixels, Out: p.count, Size: len(p.taps), Stride: 1, Dilation: 1}
	if len(p.taps) > 0 {
		s.Before = -p.shift[0]
	}
	if len(p.taps) > 1 {
		s.Dilation = p.shift[1] - p.shift[0]
	}
	return s
}

// depthwiseInputGrad is, for each phase, a depthwise convolution of the gradient with some taps of the weights.
func (c *compiler) depthwiseInputGrad(n *graph.Node) *value {
	grad, w := c.lazily(n.In[0], 1), windowOf(n.Of)
	out, f := c.result(n, nil)
	down, across := phasesOf(w.y, out.height), phasesOf(w.x, out.width)

	var taps []int32 // of all the phases, one after another
	type phasePair struct {
		kernel.Depthwise
		weights int
	}
	var pairs []phasePair
	for _, y := range down {
		for _, x := range across {
			pairs = append(pairs, phasePair{kernel.Depthwise{
				Y: y.slide(grad.height), X: x.slide(grad.width), Channels: out.pitch, WeightStep: out.pitch,
				SrcPixel: grad.pitch, SrcLine: grad.line(), DstPixel: w.x.stride * out.pitch,
			}, len(taps) * out.pitch})
			for _, tapY := range y.taps {
				for _, tapX := range x.taps {
					taps = append(taps, int32((tapY*w.x.size+tapX)*out.pitch))
				}
			}
		}
	}
	weights := c.buffer((len(taps) + 1) * out.pitch) // a last phase may have no taps
	p := c.inputGradPass(n, func() {
		src := c.matrix(n.Of.In[1])
		c.each(1, 0, func(_, _ int) { c.set.Pack(weights.data, src.data, taps, out.pitch, out.pitch, weights.size) })
	})

	grads := c.gradReader(p, w.y, grad, out.layout)
	p.out = out
	c.join(p, w.taps()*grad.size()+2*moveCost*out.size(), func(worker int, b band) {
		lines, first := grads.read(worker, b)
		top, bottom := b.lines(out.layout)
		for y := top; y < bottom; y++ {
			at, line := b.image*out.size()+y*out.line(), y/w.y.stride
			dst := out.from(at)[:out.line()]
			for x, pair := range pairs[y%w.y.stride*len(across):][:len(across)] {
				part := below(pair.Depthwise, lines, first)
				c.set.Depthwise(dst[x*out.pitch:], lines, weights.data[pair.weights:], nil, &part, line, line+1)
			}
			if f.addend != nil {
				c.set.Add(dst, dst, f.addend.from(at))
			}
		}
	})
	return out
}
