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

// AttentionScratch returns the room that [Set.Attention] needs, in elements. It does not depend on Queries.
func (s Set) AttentionScratch(p *Attention) int { return p.Keys }

// Attention computes p into dst. A nil mask means zeros.
func (s Set) Attention(dst, q, k, v, mask, scratch []float32, p *Attention) {
	for i := range p.Queries {
		scores, top := scratch[:p.Keys], float32(math.Inf(-1))
		for j := range scores {
			scores[j] = 0
			for d := range p.Depth {
				scores[j] += q[i*p.QStep+d] * k[j*p.KStep+d] * p.Scale
			}
			if mask != nil {
				scores[j] += mask[i*p.MaskStep+j]
			}
			top = max(top, scores[j])
		}
		out := dst[i*p.DstStep:][:p.ValueDepth]
		clear(out)
		if math.IsInf(float64(top), -1) {
			continue
		}
		softmaxLine(scores, scores)
		for j, w := range scores {
			for d := range out {
				out[d] += w * v[j*p.VStep+d]
			}
		}
	}
}
