//go:build !amd64 || purego

package kernel

const hasVNNI = false

func (Set) intTiles(_ *intTile, _, _ int)       { panic(noVectors) }
func (Set) requantize(_ Function, _ *operands)  { panic(noVectors) }
func (Set) runBytes(_ byteRoutine, _ *operands) { panic(noVectors) }
