//go:build !(amd64 || arm64) || purego

package kernel

const hasDotProduct = false

func widest() Set { return Portable }

func (Set) tiles(_ *tile, _, _ int, _ bool)    { panic(noVectors) }
func (Set) intTiles(_ *intTile, _, _ int)      { panic(noVectors) }
func (Set) requantize(_ Function, _ *operands) { panic(noVectors) }
func (Set) run(_ routine, _ *operands)         { panic(noVectors) }
