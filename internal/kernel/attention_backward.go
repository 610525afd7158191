package kernel

import "math"

// An AttentionGrad describes the gradients of an [Attention], whose DstStep is the step of the result's gradient.
// There is at least one query and one key, and neither depth is zero.
type AttentionGrad struct {
	Attention
	Q, K, V, Mask []float32 // a nil mask means zeros

	// The gradients of q, k and v, each with the step between its lines.
	QGrad, KGrad, VGrad             []float32
	QGradStep, KGradStep, VGradStep int
}

// queryBlock is the most queries whose scores a gradient holds at once. Sums over fewer would be too short for GEMM.
const queryBlock = 128

// AttentionGradScratch returns the room that [Set.AttentionGrad] needs, in elements.
func (s Set) AttentionGradScratch(p *Attention) int {
	width := min(queryBlock, ceilDiv(p.Queries, s.Width())*s.Width())
	return p.Keys*(p.Depth+2*width) + width*(2*p.Depth+2*p.ValueDepth+3)
}

// AttentionGrad computes p, given the gradient of the result. It needs nothing of the forward pass: it computes the
// scores again, for a block of queries at a time, with a query in each lane.
func (s Set) AttentionGrad(grad, scratch []float32, p *AttentionGrad) {
	keys := gathered(scratch, strided{p.K, p.KStep}, p.Keys, p.Depth)
	vectors := ceilDiv(p.Queries, s.Width())
	block := ceilDiv(vectors, ceilDiv(p.Queries, queryBlock)) * s.Width()
	for first := 0; first < p.Queries; first += block {
		b := queryGroup{set: s, count: min(block, p.Queries-first), scratch: scratch[len(keys.data):]}
		b.width = ceilDiv(b.count, s.Width()) * s.Width()
		q, g := strided{p.Q[first*p.QStep:], p.QStep}, strided{grad[first*p.DstStep:], p.DstStep}
		q = gathered(b.take(p.Depth), q, b.count, p.Depth)
		g = gathered(b.take(p.ValueDepth), g, b.count, p.ValueDepth)
		weights, sums := b.weigh(q, keys, first, p)

		grads, gradColumns := b.take(p.Keys), b.take(p.ValueDepth)
		b.transpose(gradColumns, g.data, p.ValueDepth, g.step)
		b.multiply(grads, strided{p.V, p.VStep}, gradColumns, false)
		s.scoreGrads(weights, grads, sums, p.Scale)

		overQueries := plainProduct{rows: p.Keys, cols: p.ValueDepth, depth: b.count, leftStep: 1, adds: first > 0}
		s.multiply(strided{p.VGrad, p.VGradStep}, strided{weights, b.width}, g, overQueries)
		overQueries.cols = p.Depth
		s.multiply(strided{p.KGrad, p.KGradStep}, strided{grads, b.width}, q, overQueries)
		overKeys := plainProduct{rows: b.count, cols: p.Depth, depth: p.Keys, leftStep: b.width}
		s.multiply(strided{p.QGrad[first*p.QGradStep:], p.QGradStep}, strided{grads, 1}, keys, overKeys)
	}
}

// gathered copies lines next to each other, where they do not compete for a few sets of the cache.
func gathered(dst []float32, src strided, lines, length int) strided {
	for i := range lines {
		copy(dst[i*length:][:length], src.data[i*src.step:][:length])
	}
	return strided{dst[:lines*length], length}
}

// weigh returns what [Set.weighKeys] makes of all the scores of the group, whose queries are those from first on.
func (b *queryGroup) weigh(q, keys strided, first int, p *AttentionGrad) (weights, sums []float32) {
	weights, sums = b.take(p.Keys), b.take(1)
	queries, tops, decays := b.take(p.Depth), b.take(1), b.take(1)
	b.transpose(queries, q.data, p.Depth, q.step)
	b.set.Combine(Mul, queries, queries, []float32{p.Scale})
	if p.Mask != nil {
		b.transpose(weights, p.Mask[first*p.MaskStep:], p.Keys, p.MaskStep)
	}
	b.multiply(weights, keys, queries, p.Mask != nil)
	beginSoftmax(tops, sums)
	b.set.weighKeys(weights, tops, sums, decays)
	return weights, sums
}

// leastWeight is a key's weight that counts as none. Its products with gradients would be subnormal, and so slow.
const leastWeight = 0x1p-64

// scoreGrads is the gradient of a softmax down each column, which are whole vectors wide. It divides weights by their
// sums, and turns grads from the gradients of those into scale times the gradients of the scores.
func (s Set) scoreGrads(weights, grads, sums []float32, scale float32) {
	width := len(sums)
	if s >= AVX2 {
		o := operands{
			sizes:   [maxSizes]int{len(weights) / width, width, floatBytes * width},
			scalars: [maxScalars]float32{leastWeight, scale},
		}
		o.setArrays(0, len(weights), weights, grads)
		o.setArrays(2, width, sums)
		s.run(scoreGrads, &o)
		return
	}

	for i, sum := range sums {
		var mean float32
		for j := i; j < len(weights); j += width {
			weights[j] /= max(sum, 1)
			if math.Abs(float64(weights[j])) <= leastWeight {
				weights[j] = 0
			}
			mean += weights[j] * grads[j]
		}
		for j := i; j < len(weights); j += width {
			grads[j] = (grads[j] - mean) * scale * weights[j]
		}
	}
}
