//go:build !amd64 || purego

package kernel

// These stand in for the vector code that only amd64 has. No set that this build offers calls them.

const noVectors = "kernel: this build has no vector code for this kernel"

func (Set) reluGrad(_, _, _ *float32, _ int)                      { panic(noVectors) }
func (Set) scaleBytes(_ *float32, _ *byte, _ int, _, _ float32)   { panic(noVectors) }
func (Set) maxPool(_ *float32, _ *int32, _ *float32, _ *Pool)     { panic(noVectors) }
func (Set) maxPoolGrad(_ *float32, _ *int32, _ *float32, _ *Pool) { panic(noVectors) }
func (Set) blend(_, _ *byte, _ int, _ []Window, _ *int32)         { panic(noVectors) }
func (Set) upsample(_, _, _ *byte, _ int, _, _ uint16)            { panic(noVectors) }
func (Set) upsampleHeight(_, _, _ *byte, _ int, _ uint16)         { panic(noVectors) }
func (Set) rgb(_, _, _, _ *byte, _ int)                           { panic(noVectors) }
func (Set) inverseDCT(_ *byte, _, _ int, _, _ *int16, _ int)      { panic(noVectors) }
func (Set) runBytes(_ byteRoutine, _ *operands)                   { panic(noVectors) }
func transpose8(_, _ *float32, _, _, _ int)                       { panic(noVectors) }
func transposeBytes16(_, _ *byte, _, _, _ int)                    { panic(noVectors) }
