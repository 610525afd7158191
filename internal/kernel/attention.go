package kernel

import "math"

// An Attention describes softmax(Scale × q kᵀ + mask) v, for one head. Each operand has a line for each query or key.
// A query whose scores are all −Inf gives zeros. No query's result depends on the others.
type Attention struct {
	Queries, Keys     int
	Depth, ValueDepth int // the length of a line of q and k, and of one of v and dst
	Scale             float32

	// The steps from one line to the next, in elements. MaskStep is 0 if all queries share a line.
	DstStep, QStep, KStep, VStep, MaskStep int
}

// keyChunk is the most keys whose scores are held at once.
const keyChunk = 256

// AttentionScratch returns the room that [Set.Attention] needs, in elements. It does not depend on Queries.
func (s Set) AttentionScratch(p *Attention) int {
	return p.Keys*p.ValueDepth + s.Panel()*(p.Depth+p.ValueDepth+min(p.Keys, keyChunk)+3)
}

// Attention computes p into dst. A nil mask means zeros.
//
// It takes a panel of queries at a time, with a query in each lane, so that the softmax never sums across a vector and
// any number of keys is as good as another. The keys come in chunks, and as in FlashAttention, the sums so far decay
// whenever a greater score turns up.
func (s Set) Attention(dst, q, k, v, mask, scratch []float32, p *Attention) {
	values, scratch := scratch[:p.Keys*p.ValueDepth], scratch[p.Keys*p.ValueDepth:]
	for key := 0; key < p.Keys && p.ValueDepth > 0; key += keyChunk {
		keys := min(keyChunk, p.Keys-key)
		s.Transpose(values[key*p.ValueDepth:], v[key*p.VStep:], keys, p.ValueDepth, keys, p.VStep)
	}
	for first := 0; first < p.Queries && p.ValueDepth > 0; first += s.Panel() {
		a := attender{Attention: *p, queryGroup: queryGroup{set: s, count: min(s.Panel(), p.Queries-first)}}
		a.begin(q[first*p.QStep:], scratch)
		for key := 0; key < p.Keys; key += keyChunk {
			scores := a.scores[:min(keyChunk, p.Keys-key)*a.width]
			if mask != nil {
				a.transpose(scores, mask[first*p.MaskStep+key:], len(scores)/a.width, p.MaskStep)
			}
			a.multiply(scores, strided{k[key*p.KStep:], p.KStep}, a.queries, mask != nil)
			s.weighKeys(scores, a.tops, a.sums, a.decays)
			if key > 0 {
				s.Combine(Mul, a.results, a.results, a.decays)
			}
			a.multiply(a.results, strided{values[key*p.ValueDepth:], len(scores) / a.width}, scores, true)
		}
		a.finish(dst[first*p.DstStep:])
	}
}

// A queryGroup is some queries that lie side by side. Its arrays have lines of width elements, with one for each query.
type queryGroup struct {
	set          Set
	count, width int       // of queries, and that in whole vectors
	scratch      []float32 // what is not taken yet
}

// An attender holds the state of a panel of queries.
type attender struct {
	Attention
	queryGroup

	queries, scores, results []float32
	tops, sums, decays       []float32 // one line each; see weighKeys
}

// begin shares out the scratch, and loads the queries.
func (a *attender) begin(q, scratch []float32) {
	a.width, a.scratch = ceilDiv(a.count, a.set.Width())*a.set.Width(), scratch
	a.queries, a.scores, a.results = a.take(a.Depth), a.take(min(a.Keys, keyChunk)), a.take(a.ValueDepth)
	a.tops, a.sums, a.decays = a.take(1), a.take(1), a.take(1)

	a.transpose(a.queries, q, a.Depth, a.QStep)
	a.set.Combine(Mul, a.queries, a.queries, []float32{a.Scale})
	clear(a.results)
	beginSoftmax(a.tops, a.sums)
}

// beginSoftmax sets the state of weighKeys to that before any key.
func beginSoftmax(tops, sums []float32) {
	clear(sums)
	for i := range tops {
		tops[i] = -math.MaxFloat32 // finite, so that a score of −Inf less this is not NaN
	}
}

// take returns an array from the scratch.
func (b *queryGroup) take(lines int) []float32 {
	taken := b.scratch[:lines*b.width]
	b.scratch = b.scratch[len(taken):]
	return taken
}

// transpose turns a line of each query into a column of dst, and sets the spare columns to zero.
func (b *queryGroup) transpose(dst, src []float32, length, step int) {
	if b.count < b.width {
		clear(dst)
	}
	b.set.Transpose(dst, src, b.count, length, b.width, step)
}

// multiply sets dst to the product of left and right, or adds that to it.
func (b *queryGroup) multiply(dst []float32, left strided, right []float32, adds bool) {
	p := plainProduct{rows: len(dst) / b.width, cols: b.width, depth: len(right) / b.width, leftStep: 1, adds: adds}
	b.set.multiply(strided{dst, b.width}, left, strided{right, b.width}, p)
}

// A plainProduct is a [GEMM] whose rows are evenly spaced.
type plainProduct struct {
	rows, cols, depth int
	leftStep          int  // from one term of a row to the next
	adds              bool // to what dst holds
}

func (s Set) multiply(dst, left, right strided, m plainProduct) {
	const most = 72 // rows at once: whole tiles on every set
	var rows [most]int32
	together := min(most, math.MaxInt32/(left.step+1)+1)
	for i := range together {
		rows[i] = int32(i * left.step)
	}
	p := GEMM{Cols: m.cols, Taps: []Tap{{}}, Depth: m.depth, AStep: m.leftStep, BStep: right.step, CStep: dst.step}
	for first := 0; first < m.rows; first += together {
		p.Rows = rows[:min(together, m.rows-first)]
		if m.adds {
			p.Addend = dst.data[first*dst.step:]
		}
		s.GEMM(dst.data[first*dst.step:], left.data[first*left.step:], right.data, nil, &p)
	}
}

// finish divides the results by the sums of their weights, and writes them out.
func (a *attender) finish(dst []float32) {
	for i, sum := range a.sums {
		a.sums[i] = 1 / max(sum, 1) // the top score weighs 1, so a lesser sum is that of no weights at all
	}
	a.set.Combine(Mul, a.results, a.results, a.sums)
	a.set.Transpose(dst, a.results, a.ValueDepth, a.count, a.DstStep, a.width)
}

// weighKeys is one step of a softmax down each column of scores, which are whole vectors wide. It raises tops to the
// greatest score so far, and replaces each score by its weight, exp(score − top). It sets decays to the factor that
// brings earlier weights to the new top, and keeps the sum of all weights in sums.
func (s Set) weighKeys(scores, tops, sums, decays []float32) {
	width := len(tops)
	if s >= AVX2 {
		o := operands{sizes: [maxSizes]int{len(scores) / width, width, floatBytes * width}}
		o.setArrays(0, len(scores), scores)
		o.setArrays(1, width, tops, sums, decays)
		s.run(weighKeys, &o)
		return
	}

	for i, old := range tops {
		for j := i; j < len(scores); j += width {
			tops[i] = max(tops[i], scores[j])
		}
		decays[i] = flush(float32(math.Exp(float64(old - tops[i]))))
		sums[i] *= decays[i]
		for j := i; j < len(scores); j += width {
			scores[j] = flush(float32(math.Exp(float64(scores[j] - tops[i]))))
			sums[i] += scores[j]
		}
	}
}
