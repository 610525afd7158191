package dashboard

// A curve holds any number of points in bounded memory, by merging neighbours. Its zero value is empty.
type curve struct {
	spans []span
	width int     // the points in each span but the last
	last  float64 // the last point's value
}

// A span stands for consecutive points. It keeps their extremes, so that thinning hides no spike.
type span struct {
	step              float64 // of the last
	mean, least, most float64
	count             int
}

func (a span) merge(b span) span {
	count := a.count + b.count
	least, most := min(a.least, b.least), max(a.most, b.most)
	mean := a.mean*(float64(a.count)/float64(count)) + b.mean*(float64(b.count)/float64(count))
	return span{b.step, min(max(mean, least), most), least, most, count}
}

// add appends a point. The limit on spans must be even.
func (c *curve) add(step, value float64, limit int) {
	c.last, c.width = value, max(c.width, 1)
	point := span{step, value, value, value, 1}
	if n := len(c.spans); n > 0 && c.spans[n-1].count < c.width {
		c.spans[n-1] = c.spans[n-1].merge(point)
		return
	}
	if len(c.spans) == limit {
		for i := range limit / 2 {
			c.spans[i] = c.spans[2*i].merge(c.spans[2*i+1])
		}
		c.spans, c.width = c.spans[:limit/2], 2*c.width
	}
	c.spans = append(c.spans, point)
}

// points returns each span as [step, value], or as [step, mean, least, most] once the curve has been thinned.
func (c *curve) points() [][]float64 {
	points := make([][]float64, len(c.spans))
	for i, s := range c.spans {
		if points[i] = []float64{s.step, s.mean, s.least, s.most}; c.width == 1 {
			points[i] = points[i][:2]
		}
	}
	return points
}
