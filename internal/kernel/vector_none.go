//go:build !(amd64 || arm64) || purego

package kernel

func widest() Set { return Portable }

func (Set) tiles(_ *tile, _, _ int, _ bool) { panic(noVectors) }
func (Set) run(_ routine, _ *operands)      { panic(noVectors) }
