package vision

import "math"

// resizeAndCrop scales the short side to short, and returns the crop × crop centre. It computes only that part.
func (m Image) resizeAndCrop(short, crop int) Image {
	if m.Width == crop && m.Height == crop && short == crop {
		return m
	}
	side := min(m.Width, m.Height)
	across := filters(m.Width, short*m.Width/side, crop)
	down := filters(m.Height, short*m.Height/side, crop)

	// As in Pillow, the pass across comes first, and is rounded to bytes.
	top, bottom := down[0].first, down[crop-1].first+len(down[crop-1].weights)
	var narrow, out Image
	narrow.Reset(crop, bottom-top, m.Channels)
	line := crop * m.Channels
	for i := range narrow.Pix {
		f := across[i%line/m.Channels]
		narrow.Pix[i] = f.apply(m.Pix[((top+i/line)*m.Width+f.first)*m.Channels+i%m.Channels:], m.Channels)
	}
	out.Reset(crop, crop, m.Channels)
	for i := range out.Pix {
		f := down[i/line]
		out.Pix[i] = f.apply(narrow.Pix[(f.first-top)*line+i%line:], line)
	}
	return out
}

const weightBits = 22

// A filter gives one pixel as a weighted sum of a run of others.
type filter struct {
	first   int
	weights []int32
}

func (f filter) apply(pix []byte, step int) byte {
	sum := int64(1) << (weightBits - 1)
	for i, w := range f.weights {
		sum += int64(w) * int64(pix[i*step])
	}
	return byte(min(sum>>weightBits, 255))
}

// filters returns Pillow's bilinear filters for the central crop pixels of an axis scaled from in to out.
func filters(in, out, crop int) []filter {
	scale := float64(in) / float64(out)
	support, offset := max(scale, 1), math.RoundToEven(float64(out-crop)/2)
	all := make([]filter, crop)
	for i := range all {
		centre := (float64(i) + offset + 0.5) * scale
		first, end := max(int(centre-support+0.5), 0), min(int(centre+support+0.5), in)
		weight := func(x int) float64 { return max(0, 1-math.Abs(float64(x)+0.5-centre)/support) }
		total := 0.0
		for x := first; x < end; x++ {
			total += weight(x)
		}
		all[i].first = first
		for x := first; x < end; x++ {
			all[i].weights = append(all[i].weights, int32(weight(x)/total*(1<<weightBits)+0.5))
		}
	}
	return all
}
