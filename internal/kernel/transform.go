package kernel

// A Transform multiplies a few arrays by a small matrix: each destination is a weighted sum of the sources.
// Winograd's convolution transforms its inputs, weights and outputs with one Transform along each axis.
// For each repeat t < Count and each j < Length:
//
//	dst[i][t·DstStep + j] = Σ over k of Matrix[i·len(src) + k] × src[k][t·SrcStep + j]
type Transform struct {
	Matrix           []float32
	Length, Count    int
	DstStep, SrcStep int // in elements
}

// MaxTransformSide is the most sources, and the most destinations, that a Transform may have.
const MaxTransformSide = 6

// transformRoutines has the vector routine for each number of sources, and zero where there is none.
var transformRoutines = [MaxTransformSide + 1]routine{2: transform2, 3: transform3, 4: transform4, 6: transform6}

// Transform computes m. No destination may overlap a source.
func (s Set) Transform(dst, src [][]float32, m *Transform) {
	if len(dst) == 0 || m.Length == 0 || m.Count == 0 {
		return
	}

	s = s.widestDividing(m.Length / 2) // the routines take two vectors at a time
	if s != Portable && m.Length%2 == 0 && transformRoutines[len(src)] != 0 {
		o := operands{sizes: [maxSizes]int{m.Count, m.Length, len(dst), floatBytes * m.DstStep, floatBytes * m.SrcStep}}
		o.setArrays(0, len(dst)*len(src), m.Matrix)
		o.setArrays(1, (m.Count-1)*m.SrcStep+m.Length, src...)
		o.setArrays(1+MaxTransformSide, (m.Count-1)*m.DstStep+m.Length, dst...)
		s.run(transformRoutines[len(src)], &o)
		return
	}

	for t := range m.Count {
		for i := range dst {
			sums := dst[i][t*m.DstStep:][:m.Length]
			clear(sums)
			for k, weight := range m.Matrix[i*len(src):][:len(src)] {
				if weight == 0 {
					continue
				}
				for j, x := range src[k][t*m.SrcStep:][:len(sums)] {
					sums[j] += weight * x
				}
			}
		}
	}
}
