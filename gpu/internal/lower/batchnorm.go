package lower

import (
	"cmp"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/gaggle-ml/gaggle/internal/engine/graph"
)

// A norm holds what a batch norm found of each channel, for the rest of the program.
type norm struct {
	mean, inverse *value // of the deviation
	scale, shift  *value
	share         *value // of one value in the statistics: 0 if the running ones were used, and nil if they always are
	slope, offset *value // of the input's gradient
}

func (l *lowering) newNorm(n *graph.Norm, mean, variance *value) *norm {
	inverse := variance.plus(n.Eps).rsqrt()
	return &norm{mean: mean, inverse: inverse, scale: l.weight(n.Scale).mul(inverse), shift: l.weight(n.Shift)}
}

func (l *lowering) runningNorm(n *graph.Norm) *norm {
	return l.newNorm(n, l.weight(n.Mean), l.weight(n.Var))
}

func (s *norm) centred(x *value) *value { return x.sub(s.mean.along(x, 1)) }

func (s *norm) apply(x *value) *value {
	return s.centred(x).mul(s.scale.along(x, 1)).add(s.shift.along(x, 1))
}

func (l *lowering) batchNorm(n *graph.Node, x *value) *value {
	if n.Fixed {
		l.norms[n] = l.runningNorm(n.Norm)
		return l.norms[n].apply(x)
	}
	mean, variance, count := l.moments(x)
	enough := count.pair(compute.Function.GreaterOrEqual, l.number(2))
	// update moves a running statistic, and returns the one to normalise by.
	update := func(p *graph.Param, biased, unbiased *value) *value {
		running, rate := l.weight(p), n.Norm.Momentum
		l.write(l.weights[p], enough.choose(running.times(1-rate).add(unbiased.times(rate)), running))
		return enough.choose(biased, running)
	}
	s := l.newNorm(n.Norm, update(n.Norm.Mean, mean, mean), update(n.Norm.Var, variance, variance.mul(count.div(count.plus(-1)))))
	s.share, l.norms[n] = l.number(1).div(count).only(enough), s
	return l.realRows(s.apply(x)) // the others are not bounded by these statistics, and could overflow in later layers
}

// moments returns each channel's mean and variance over the real rows, and the count of its values.
// It makes one pass, over differences from the first pixel, which lose little to cancellation.
func (l *lowering) moments(x *value) (mean, variance, count *value) {
	pixel := slices.Repeat([]int{1}, x.shape.Rank())
	pixel[1] = x.dim(1)
	origin := x.corner(pixel...).reshape(x.dim(1))
	d := l.realRows(x.sub(origin.along(x, 1)))
	count = l.read(l.plan.rows).times(float64(graph.Size(x.dims()[2:]))).along(origin)
	divisor := count.atLeast(1)
	offset := channelSums(d).div(divisor)
	mean, variance = origin.add(offset), channelSums(d.square()).div(divisor).sub(offset.square()).atLeast(0)
	if !l.plan.SyncNorm {
		return mean, variance, count
	}
	all := l.overRanks(poolMoments, mean, variance, count)
	return all[0], all[1], all[2]
}

// poolMoments turns one rank's means, variances and counts into those of all ranks.
func poolMoments(sum func([]float64) error, x []float64) error {
	n := len(x) / 3
	means, variances, counts := x[:n], x[n:2*n], x[2*n:]
	for i, count := range counts {
		means[i], variances[i] = count*means[i], count*(variances[i]+means[i]*means[i])
	}
	err := sum(x)
	for i, count := range counts {
		means[i] /= max(count, 1)
		variances[i] = max(variances[i]/max(count, 1)-means[i]*means[i], 0)
	}
	return err
}

func plainSum(sum func([]float64) error, x []float64) error { return sum(x) }

// overRanks brings vectors of one length to the host, end to end, where combine replaces them with those of all ranks.
func (l *lowering) overRanks(combine func(sum func([]float64) error, x []float64) error, vectors ...*value) (combined []*value) {
	n, ranks := vectors[0].dim(0), l.plan.Ranks
	var rows []*value
	for _, v := range vectors {
		rows = append(rows, v.reshape(1, n))
	}
	shared := l.array(dtypes.Float32, 1, len(vectors)*n)
	narrow, wide := make([]float32, len(vectors)*n), make([]float64, len(vectors)*n)
	l.write(shared, l.concat(rows))
	l.onHost(func() error {
		if err := shared.download(narrow); err != nil {
			return err
		}
		convert(wide, narrow)
		err := combine(ranks.Sum, wide)
		convert(narrow, wide)
		return cmp.Or(err, shared.upload(narrow))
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

// batchNormSums returns the gradient from before any ReLU.
func (l *lowering) batchNormSums(n *graph.Node, grad, x *value) *value {
	s := l.norms[n.Of]
	if n.Of.ReLU {
		grad = reluGrad(grad, l.values[n.Of])
	}
	sums, products := channelSums(grad), channelSums(grad.mul(s.centred(x))).mul(s.inverse)
	l.addGradient(n.Bias, sums)
	l.addGradient(n.Weight, products)
	if s.share == nil {
		return grad
	}
	if l.plan.SyncNorm {
		all := l.overRanks(plainSum, sums, products)
		sums, products = all[0], all[1]
	}
	s.slope, s.offset = products.mul(s.inverse).mul(s.share), sums.mul(s.share)
	return grad
}

func (l *lowering) batchNormInputGrad(of *graph.Node, grad, x *value) *value {
	s := l.norms[of]
	if s.share != nil {
		grad = l.realRows(grad.sub(s.centred(x).mul(s.slope.along(x, 1))).sub(s.offset.along(x, 1)))
	}
	return grad.mul(s.scale.along(x, 1))
}
