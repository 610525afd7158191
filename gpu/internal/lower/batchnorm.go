package lower

import (
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A norm holds what a batch norm computed for each channel, for the rest of the program.
type norm struct {
	mean, invStd *value
	scale, shift *value // the result is (x − mean) × scale + shift

	// invCount is the weight of one value in the statistics. It is 0 for a batch so small that the running statistics
	// were used, and nil for a frozen layer, which always uses them.
	invCount *value

	// The input's gradient is (grad − (x − mean) × slope − offset) × scale. batchNormSums sets these.
	slope, offset *value
}

// newNorm returns the norm of a BatchNorm that uses the given statistics.
func (l *lowering) newNorm(n *graph.Node, mean, variance *value) *norm {
	invStd := variance.plus(n.Attr.(graph.Norm).Eps).rsqrt()
	return &norm{mean: mean, invStd: invStd, scale: l.weight(n.In[1]).mul(invStd), shift: l.weight(n.In[2])}
}

// runningNorm returns a norm that uses the running statistics.
func (l *lowering) runningNorm(n *graph.Node) *norm {
	return l.newNorm(n, l.weight(n.In[3]), l.weight(n.In[4]))
}

func (s *norm) centred(x *value) *value { return x.sub(s.mean.broadcastLike(x, 1)) }

func (s *norm) apply(x *value) *value {
	return s.centred(x).mul(s.scale.broadcastLike(x, 1)).add(s.shift.broadcastLike(x, 1))
}

// batchNorm is the forward pass. Unless the layer is Fixed, it also updates the running statistics.
func (l *lowering) batchNorm(n *graph.Node) *value {
	x, settings := l.batch(n.In[0]), n.Attr.(graph.Norm)
	if settings.Fixed {
		l.norms[n] = l.runningNorm(n)
		return l.norms[n].apply(x)
	}

	// With fewer than two values a channel has no variance, so the running statistics are used, and left alone.
	mean, variance, count := l.moments(x)
	enough := count.binary(compute.Function.GreaterOrEqual, l.scalar(2))

	// update moves a running statistic towards the unbiased estimate, and returns the statistic to normalise by.
	update := func(statistic *graph.Node, biased, unbiased *value) *value {
		running, rate := l.weight(statistic), settings.Momentum
		moved := running.times(1 - rate).add(unbiased.times(rate))
		l.write(l.weights[statistic.Param()], enough.where(moved, running))
		return enough.where(biased, running)
	}
	usedMean := update(n.In[3], mean, mean)
	unbiasedVariance := variance.mul(count.div(count.plus(-1)))
	usedVariance := update(n.In[4], variance, unbiasedVariance)

	s := l.newNorm(n, usedMean, usedVariance)
	s.invCount = l.scalar(1).div(count).masked(enough)
	l.norms[n] = s

	// Rows of padding are not bounded by these statistics, and could overflow in later layers.
	return l.zeroPadding(s.apply(x))
}

// moments returns each channel's mean and variance over the real rows, and the count of its values.
// It makes one pass, over differences from the first pixel, which lose little to cancellation.
func (l *lowering) moments(x *value) (mean, variance, count *value) {
	channels := x.dim(1)
	onePixel := slices.Repeat([]int{1}, x.shape.Rank())
	onePixel[1] = channels
	origin := x.crop(onePixel...).reshape(channels)
	diffs := l.zeroPadding(x.sub(origin.broadcastLike(x, 1)))

	pixels := graph.Size(x.dims()[2:])
	count = l.read(l.plan.rows).times(float64(pixels)).broadcastLike(origin)
	divisor := count.atLeast(1)

	meanDiff := channelSums(diffs).div(divisor)
	mean = origin.add(meanDiff)
	meanSquare := channelSums(diffs.square()).div(divisor)
	variance = meanSquare.sub(meanDiff.square()).atLeast(0)
	if !l.plan.SyncNorm {
		return mean, variance, count
	}

	all := l.combineRanks(poolMoments, mean, variance, count)
	return all[0], all[1], all[2]
}

// A combiner replaces one rank's numbers, x, with those of all ranks. It is given a function that sums over them.
type combiner func(sum func([]float64) error, x []float64) error

// poolMoments turns one rank's means, variances and counts into those of all ranks.
func poolMoments(sum func([]float64) error, x []float64) error {
	n := len(x) / 3
	means, variances, counts := x[:n], x[n:2*n], x[2*n:]

	// Sums and sums of squares can be added over ranks, as means and variances cannot.
	for i, count := range counts {
		mean := means[i]
		means[i] = count * mean
		variances[i] = count * (variances[i] + mean*mean)
	}
	if err := sum(x); err != nil {
		return err
	}
	for i, count := range counts {
		means[i] /= max(count, 1)
		variances[i] = max(variances[i]/max(count, 1)-means[i]*means[i], 0)
	}
	return nil
}

func plainSum(sum func([]float64) error, x []float64) error { return sum(x) }

// combineRanks ends the stage, and brings vectors of one length to the host, end to end. There combine replaces them
// with those of all ranks, which it returns as values of the next stage.
func (l *lowering) combineRanks(combine combiner, vectors ...*value) (combined []*value) {
	n := vectors[0].dim(0)
	var rows []*value
	for _, v := range vectors {
		rows = append(rows, v.reshape(1, n))
	}
	shared := l.array(dtypes.Float32, 1, len(vectors)*n)
	l.write(shared, l.join(1, rows))

	ranks := l.plan.Ranks
	float32s := make([]float32, len(vectors)*n)
	float64s := make([]float64, len(vectors)*n)
	l.onHost(func() error {
		if err := shared.download(float32s); err != nil {
			return err
		}
		convert(float64s, float32s)
		if err := combine(ranks.Sum, float64s); err != nil {
			return err
		}
		convert(float32s, float64s)
		return shared.upload(float32s)
	})

	for i := range vectors {
		combined = append(combined, l.read(shared).slice([]int{0, i * n}, []int{1, n}).reshape(n))
	}
	return combined
}

func convert[To, From float32 | float64 | int32 | int](dst []To, src []From) {
	for i, x := range src {
		dst[i] = To(x)
	}
}

// batchNormAgain is the forward node's value, since the backend would merge a repeat with it anyway.
func (l *lowering) batchNormAgain(n *graph.Node) *value { return l.valueOf(n.Of) }

// batchNormSums is the first half of the backward pass. It records the gradients of the layer's weight and bias, and
// what batchNormInputGrad needs. It returns the gradient as taken back through any fused ReLU.
func (l *lowering) batchNormSums(n *graph.Node) *value {
	s, grad, x := l.norms[n.Of], l.batch(n.In[0]), l.batch(n.In[1])
	if n.Of.Fused.Activation != nil {
		grad = throughReLU(grad, l.batch(n.Of))
	}
	sums := channelSums(grad)
	products := channelSums(grad.mul(s.centred(x))).mul(s.invStd)
	l.addGradient(trainedBy(n).Bias, sums)
	l.addGradient(trainedBy(n).Weight, products)
	if s.invCount == nil {
		return grad
	}

	if l.plan.SyncNorm {
		all := l.combineRanks(plainSum, sums, products)
		sums, products = all[0], all[1]
	}
	s.slope = products.mul(s.invStd).mul(s.invCount)
	s.offset = sums.mul(s.invCount)
	return grad
}

// batchNormInputGrad is the second half of the backward pass.
func (l *lowering) batchNormInputGrad(n *graph.Node) *value {
	s, grad, x := l.norms[n.Of], l.batch(n.In[0]), l.batch(n.In[1])
	if s.invCount != nil {
		throughVariance := s.centred(x).mul(s.slope.broadcastLike(x, 1))
		throughMean := s.offset.broadcastLike(x, 1)
		grad = l.zeroPadding(grad.sub(throughVariance).sub(throughMean))
	}
	return grad.mul(s.scale.broadcastLike(x, 1))
}
