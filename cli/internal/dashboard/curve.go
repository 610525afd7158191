package dashboard

// A curve holds any number of points in bounded memory. It puts consecutive points in buckets, and when the buckets
// reach their limit, merges them in pairs. Its zero value is empty.
type curve struct {
	buckets    []bucket
	bucketSize int     // the points in each bucket but the last, which may have fewer
	last       float64 // the last point's value
}

// A bucket sums up consecutive points. It keeps their extremes, so that merging hides no spike.
type bucket struct {
	step           float64 // of its last point
	mean, min, max float64
	count          int
}

// merge returns the bucket of a's points followed by b's.
func (a bucket) merge(b bucket) bucket {
	merged := bucket{step: b.step, min: min(a.min, b.min), max: max(a.max, b.max), count: a.count + b.count}

	// Weighting each mean by a fraction avoids a sum that could overflow.
	// Rounding could still take the result past the extremes, so it is clamped.
	shareA := float64(a.count) / float64(merged.count)
	shareB := float64(b.count) / float64(merged.count)
	mean := a.mean*shareA + b.mean*shareB
	merged.mean = min(max(mean, merged.min), merged.max)
	return merged
}

// add appends a point. maxBuckets must be even, and the same in every call.
func (c *curve) add(step, value float64, maxBuckets int) {
	c.last = value
	c.bucketSize = max(c.bucketSize, 1)
	point := bucket{step: step, mean: value, min: value, max: value, count: 1}

	if last := len(c.buckets) - 1; last >= 0 && c.buckets[last].count < c.bucketSize {
		c.buckets[last] = c.buckets[last].merge(point)
		return
	}
	if len(c.buckets) == maxBuckets {
		c.halve()
	}
	c.buckets = append(c.buckets, point)
}

// halve merges the buckets in pairs.
func (c *curve) halve() {
	half := len(c.buckets) / 2
	for i := range half {
		c.buckets[i] = c.buckets[2*i].merge(c.buckets[2*i+1])
	}
	c.buckets = c.buckets[:half]
	c.bucketSize *= 2
}

// points returns each bucket as [step, value], or as [step, mean, min, max] once buckets have been merged.
func (c *curve) points() [][]float64 {
	points := make([][]float64, len(c.buckets))
	for i, b := range c.buckets {
		if c.bucketSize == 1 {
			points[i] = []float64{b.step, b.mean}
		} else {
			points[i] = []float64{b.step, b.mean, b.min, b.max}
		}
	}
	return points
}
