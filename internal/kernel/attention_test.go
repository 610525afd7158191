package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// attend is attention as it is written, with all the scores of a query at once.
func attend(dst, q, k, v, mask []float32, p *Attention) {
	for i := range p.Queries {
		scores := make([]float32, p.Keys)
		for j := range scores {
			for d := range p.Depth {
				scores[j] += q[i*p.QStep+d] * k[j*p.KStep+d] * p.Scale
			}
			if mask != nil {
				scores[j] += mask[i*p.MaskStep+j]
			}
		}
		out := dst[i*p.DstStep:][:p.ValueDepth]
		clear(out)
		if math.IsInf(float64(slices.Max(scores)), -1) {
			continue
		}
		softmaxLine(scores, scores)
		for j, weight := range scores {
			for d := range out {
				out[d] += weight * v[j*p.VStep+d]
			}
		}
	}
}

// someMask hides the first keys of each line, perhaps all, in one of the two usual ways.
func someMask(r *rand.Rand, p *Attention) []float32 {
	mask := normal(r, (p.Queries-1)*p.MaskStep+p.Keys, 0, 1)
	hidden := float32([]float64{math.Inf(-1), -math.MaxFloat32}[r.IntN(2)])
	for start := 0; start < len(mask); start += max(p.MaskStep, p.Keys) {
		for j := range min(r.IntN(2*p.Keys), p.Keys) {
			mask[start+j] = hidden
		}
	}
	return mask
}

func TestAttention(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		p := Attention{Queries: 1 + r.IntN(70), Keys: 1 + r.IntN(20), Depth: 1 + r.IntN(20), ValueDepth: 1 + r.IntN(80)}
		if r.IntN(4) == 0 {
			p.Keys, p.ValueDepth = 1+r.IntN(3*keyChunk), 1+r.IntN(10)
		}
		p.Scale, p.MaskStep = r.Float32(), r.IntN(2)*(p.Keys+r.IntN(3))
		p.QStep, p.KStep = p.Depth+r.IntN(3), p.Depth+r.IntN(3)
		p.DstStep, p.VStep = p.ValueDepth+r.IntN(3), p.ValueDepth+r.IntN(3)
		array := func(lines, cols, step int) []float32 { return guarded(t, normal(r, (lines-1)*step+cols, 0, 1)) }
		q, k := array(p.Queries, p.Depth, p.QStep), array(p.Keys, p.Depth, p.KStep)
		v := array(p.Keys, p.ValueDepth, p.VStep)
		mask := [][]float32{nil, guarded(t, someMask(r, &p))}[r.IntN(2)]
		scratch := guarded(t, awkward(r, s.AttentionScratch(&p)))
		if r.IntN(4) == 0 {
			q[r.IntN(len(q))] = float32(math.NaN())
		}

		got := array(p.Queries, p.ValueDepth, p.DstStep)
		want := slices.Clone(got)
		attend(want, q, k, v, mask, &p)
		s.Attention(got, q, k, v, mask, scratch, &p)
		near(t, "attention", got, want, 2e-5)

		skipped := r.IntN(p.Queries)
		p.Queries -= skipped
		if mask != nil {
			mask = mask[skipped*p.MaskStep:]
		}
		again := slices.Clone(got)
		s.Attention(again[skipped*p.DstStep:], q[skipped*p.QStep:], k, v, mask, scratch, &p)
		equal(t, "without the first queries", again, got)
	})
}
