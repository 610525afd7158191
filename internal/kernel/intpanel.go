package kernel

import (
	"math"
	"slices"
	"unsafe"
)

// An IntPanel holds some columns of integer weights for [Set.IntGEMM], as a list of steps. A step has an offset in a
// row of the left operand, and for each column, the int8s that multiply the four bytes there. Steps may come in any
// order, and may share an offset: so weights that are too large for one step are spread over several, and a step
// of zeros is left out.
//
// AVX2 multiplies bytes only into 16-bit sums of pairs, and widening those takes a second multiplication. A pair's sum
// fits if its positive weights total at most 128, and its negative ones too, since a byte is at most 255. Where that
// holds for the totals of several steps, they form a run, which is summed in 16 bits and widened once. Packing
// searches for long runs, so small weights are fast, and large ones are still exact.
type IntPanel struct {
	Cols    int    // a multiple of Lanes
	Weights []int8 // [step][column][4]

	offsets []int32 // of each step
	runs    []uint8 // the steps in each, and then a 0
	start   []int32 // of each column's sum, which makes up for the zero point
	reach   int     // the bytes of a row that the steps span
}

const (
	quad        = 4  // bytes of a row in a step
	narrowPanel = 16 // columns
	pairLimit   = 128
)

// forIntGEMM returns the set whose IntGEMM serves s. Those of AVX512 and NEON need an extension.
func (s Set) forIntGEMM() Set {
	if (s == AVX512 || s == NEON) && !hasDotProduct {
		return s.narrower()
	}
	return s
}

// IntPanelCols returns the most columns in a panel.
func (s Set) IntPanelCols() int {
	if s.forIntGEMM() == AVX512 {
		return SumStep
	}
	return narrowPanel
}

// PackInts returns a panel for a left operand with some zero point. It has at most IntPanelCols columns, whose weights
// are [column][depth] and at most 255 in size. The depth is a multiple of 4. It overwrites the weights.
func (s Set) PackInts(weights []int16, depth int, zero uint8) IntPanel {
	cols, lanes := len(weights)/depth, s.forIntGEMM().Width()
	p := IntPanel{Cols: ceilDiv(cols, lanes) * lanes, reach: depth}
	p.start = make([]int32, p.Cols)
	for n := range cols {
		var sum int32
		for _, w := range weights[n*depth:][:depth] {
			sum += int32(w)
		}
		p.start[n] = -int32(zero) * sum
		if s.forIntGEMM() == NEON { // it takes 128 from each byte, to make it signed
			p.start[n] += 128 * sum
		}
	}

	inRuns := s.forIntGEMM() == AVX2
	p.Weights, p.offsets = make([]int8, 0, depth*p.Cols), make([]int32, 0, depth/quad)
	for k := 0; k < depth; k += quad {
		for more := true; more; {
			more = p.addStep(weights, depth, k, inRuns)
		}
	}
	if inRuns {
		p.formRuns()
	} else {
		p.runs = append(slices.Repeat([]uint8{1}, len(p.offsets)), 0)
	}
	return p
}

// addStep takes what one step can hold from the weights at an offset, and reports whether any is left.
func (p *IntPanel) addStep(weights []int16, depth, offset int, boundsPairs bool) (more bool) {
	var step [SumStep * quad]int8
	var taken, left int16 // the bits of all
	for n := 0; n*depth < len(weights); n++ {
		from := (*[quad]int16)(weights[n*depth+offset:])
		for i := 0; i < quad; i += 2 {
			a := min(max(from[i], math.MinInt8), math.MaxInt8)
			b := min(max(from[i+1], math.MinInt8), math.MaxInt8)
			if boundsPairs {
				b = min(max(b, -pairLimit-a), pairLimit-a)
			}
			step[n*quad+i], step[n*quad+i+1] = int8(a), int8(b)
			from[i] -= a
			from[i+1] -= b
			taken |= a | b
			left |= from[i] | from[i+1]
		}
	}
	if isOnly := len(p.offsets) == 0 && offset+quad == depth; taken != 0 || isOnly {
		p.Weights = append(p.Weights, step[:p.Cols*quad]...)
		p.offsets = append(p.offsets, int32(offset))
	}
	return left != 0
}

// A load has a byte for each pair of a step, or of a run, with the total of its positive weights. Then it has the same
// for the negative ones. Bytes are added and compared eight at a time.
type load [2 * narrowPanel * quad / 2 / 8]uint64

const eachByte = 0x0101010101010101

func loadOf(step []int8) (l load) {
	totals := (*[unsafe.Sizeof(l)]uint8)(unsafe.Pointer(&l))
	for pair := range len(step) / 2 {
		a, b := int(step[2*pair]), int(step[2*pair+1])
		positive := max(a, 0) + max(b, 0)
		totals[pair], totals[len(totals)/2+pair] = uint8(positive), uint8(positive-a-b)
	}
	return l
}

// fits reports whether no byte of l exceeds that of room. Each of room's is at most pairLimit, and so is each of l's.
// A byte of room is counted as at most 127, so that the top bit can hold the borrow.
func (l *load) fits(room *load) bool {
	const tops = 0x80 * eachByte
	all := uint64(tops)
	for i, r := range room {
		all &= (r - (r&tops)>>7 | tops) - l[i]
	}
	return all == tops
}

// formRuns reorders the steps. Each run takes the first that is left, and then any of the next few that still fit.
func (p *IntPanel) formRuns() {
	const window = 64
	size := p.Cols * quad
	loads, left := make([]load, len(p.offsets)), make([]int, len(p.offsets))
	for i := range loads {
		loads[i], left[i] = loadOf(p.Weights[i*size:][:size]), i
	}
	weights, offsets := make([]int8, 0, len(p.Weights)), make([]int32, 0, len(p.offsets))
	for len(left) > 0 {
		var room load
		for i := range room {
			room[i] = pairLimit * eachByte
		}
		next, taken := left[:min(window, len(left))], 0
		for i, step := range next {
			if taken > 0 && !loads[step].fits(&room) {
				continue
			}
			for j := range room {
				room[j] -= loads[step][j]
			}
			weights = append(weights, p.Weights[step*size:][:size]...)
			offsets = append(offsets, p.offsets[step])
			copy(next[taken+1:], next[taken:i]) // those that were passed over keep their order
			taken++
		}
		left, p.runs = left[taken:], append(p.runs, uint8(taken))
	}
	p.Weights, p.offsets, p.runs = weights, offsets, append(p.runs, 0)
}

// Moved returns the panel with its offsets mapped to others, which are not negative. They share their weights.
func (p IntPanel) Moved(to func(offset int) int) IntPanel {
	p.offsets = slices.Clone(p.offsets)
	for i, offset := range p.offsets {
		p.offsets[i] = int32(to(int(offset)))
	}
	p.reach = int(slices.Max(p.offsets)) + quad
	return p
}
