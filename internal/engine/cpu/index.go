package cpu

// This file has arithmetic on indices.

func roundUp(n, multiple int) int { return ceilDiv(n, multiple) * multiple }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// runs visits the parts of the range [lo, hi) that lie in successive runs of a length, with bounds within the run.
func runs(lo, hi, length int, visit func(run, lo, hi int)) {
	for run := lo / length; run*length < hi; run++ {
		visit(run, max(lo-run*length, 0), min(hi-run*length, length))
	}
}

// offsets returns the table 0, step, 2·step, … of n entries.
func offsets(n, step int) []int32 { return grid(1, n, 0, step) }

// grid returns the offsets of lines × columns points, line by line.
func grid(lines, columns, lineStep, columnStep int) []int32 {
	table := make([]int32, 0, lines*columns)
	for y := range lines {
		for x := range columns {
			table = append(table, int32(y*lineStep+x*columnStep))
		}
	}
	return table
}
