package kernel

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// wantSlope checks one element of the gradient of x, by a finite difference of the product of a result with grad.
func wantSlope(t *rapid.T, what string, got, x []float32, i int, grad []float32, forward func(dst []float32)) {
	const h = 1.0 / 64
	var want float64
	original := x[i]
	for _, sign := range []float32{1, -1} {
		x[i] = original + sign*h
		result := make([]float32, len(grad))
		forward(result)
		for j, v := range result {
			want += float64(sign) * float64(v) * float64(grad[j]) / (2 * h)
		}
	}
	x[i] = original
	near(t, what, got[i:i+1], []float32{float32(want)}, 1e-2*(1+math.Abs(want)))
}

func TestLayerNormGrad(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		lines, cols, step, n := someLines(r)
		if cols < 20 {
			lines += r.IntN(2 * linesTogether)
			n = (lines-1)*step + cols
		}
		x, grad := guarded(t, normal(r, n, 3, 1)), guarded(t, normal(r, n, 0, 1))
		scale, shift := guarded(t, normal(r, cols, 0, 1)), make([]float32, cols)
		plain := LayerNormGrad{
			Lines: lines, Step: step, Eps: 0.25, Scale: scale,
			ScaleSums: make([]float32, cols), ShiftSums: make([]float32, cols),
		}
		want := slices.Clone(grad)
		Portable.LayerNormGrad(want, grad, x, &plain)
		forward := func(dst []float32) { Portable.LayerNorm(dst, x, scale, shift, lines, step, 0.25) }
		wantSlope(t, "x", want, x, r.IntN(lines)*step+r.IntN(cols), grad, forward)
		wantSlope(t, "the scale", plain.ScaleSums, scale, r.IntN(cols), grad, forward)
		wantSlope(t, "the shift", plain.ShiftSums, shift, r.IntN(cols), grad, forward)

		plain.Addend = [][]float32{nil, guarded(t, normal(r, n, 0, 1))}[r.IntN(2)]
		p := plain
		p.ScaleSums, p.ShiftSums = guarded(t, plain.ScaleSums), guarded(t, plain.ShiftSums)
		Portable.LayerNormGrad(want, grad, x, &plain)
		s.LayerNormGrad(grad, grad, x, &p)
		near(t, "x", grad, want, 1e-4)
		near(t, "the scale", p.ScaleSums, plain.ScaleSums, 1e-4)
		near(t, "the shift", p.ShiftSums, plain.ShiftSums, 1e-4)
	})
}

func TestAttentionGrad(t *testing.T) {
	forEachSet(t, func(t *rapid.T, s Set, r *rand.Rand) {
		a := Attention{Queries: 1 + r.IntN(20), Keys: 1 + r.IntN(12), Depth: 1 + r.IntN(20), ValueDepth: 1 + r.IntN(20)}
		if r.IntN(8) == 0 {
			a.Queries, a.Keys = 1+r.IntN(3*queryBlock), 1+r.IntN(5)
		}
		a.Scale, a.MaskStep = r.Float32()/2, r.IntN(2)*(a.Keys+r.IntN(3))
		a.QStep, a.KStep = a.Depth+r.IntN(3), a.Depth+r.IntN(3)
		a.DstStep, a.VStep = a.ValueDepth+r.IntN(3), a.ValueDepth+r.IntN(3)
		array := func(lines, cols, step int) []float32 { return guarded(t, normal(r, (lines-1)*step+cols, 0, 1)) }
		p := AttentionGrad{
			Attention: a, Mask: [][]float32{nil, guarded(t, someMask(r, &a))}[r.IntN(2)],
			Q: array(a.Queries, a.Depth, a.QStep), K: array(a.Keys, a.Depth, a.KStep),
			V:         array(a.Keys, a.ValueDepth, a.VStep),
			QGradStep: a.QStep, KGradStep: a.KStep, VGradStep: a.VStep,
		}
		for i, v := range p.Mask {
			if v == -math.MaxFloat32 { // which would swallow a finite difference
				p.Mask[i] = float32(math.Inf(-1))
			}
		}
		p.QGrad, p.KGrad, p.VGrad = guarded(t, p.Q), guarded(t, p.K), guarded(t, p.V)
		grad := array(a.Queries, a.ValueDepth, a.DstStep)

		plain := p
		plain.QGrad, plain.KGrad, plain.VGrad = slices.Clone(p.Q), slices.Clone(p.K), slices.Clone(p.V)
		Portable.AttentionGrad(grad, awkward(r, Portable.AttentionGradScratch(&a)), &plain)
		forward := func(dst []float32) { attend(dst, p.Q, p.K, p.V, p.Mask, &a) }
		wantSlope(t, "q", plain.QGrad, p.Q, r.IntN(a.Queries)*a.QStep+r.IntN(a.Depth), grad, forward)
		wantSlope(t, "k", plain.KGrad, p.K, r.IntN(a.Keys)*a.KStep+r.IntN(a.Depth), grad, forward)
		wantSlope(t, "v", plain.VGrad, p.V, r.IntN(a.Keys)*a.VStep+r.IntN(a.ValueDepth), grad, forward)

		s.AttentionGrad(grad, guarded(t, awkward(r, s.AttentionGradScratch(&a))), &p)
		near(t, "q", p.QGrad, plain.QGrad, 2e-4)
		near(t, "k", p.KGrad, plain.KGrad, 2e-4)
		near(t, "v", p.VGrad, plain.VGrad, 2e-4)
	})
}
