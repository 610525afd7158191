// This program writes the amd64 kernels. Each is described once, over an [isa], and emitted for AVX2 and AVX-512.
// With -neon, it writes those for arm64 instead.
// It is a module of its own so that users of Gaggle never depend on avo.
package main

import (
	"flag"
	"log"
	"os"

	"github.com/mmcloughlin/avo/build"
)

var forReduce = flag.Bool("reduce", false, "write the kernels of package reduce, not those of package kernel")

var forInt8 = flag.Bool("int8", false, "write the kernels on quantized values")

var neonFile = flag.String("neon", "", "write the arm64 kernels to this `file`")

func main() {
	flag.Parse()
	if *neonFile != "" {
		if err := os.WriteFile(*neonFile, neonKernels(), 0o666); err != nil {
			log.Fatal(err)
		}
		return
	}
	build.ConstraintExpr("!purego")
	switch {
	case *forReduce:
		avx2.reductions()
		avx512.reductions()
	case *forInt8:
		int8Kernels()
	default:
		kernels()
	}
	build.Generate()
}

// int8Kernels emits the amd64 assembly for quantized values.
func int8Kernels() {
	avx2.intTiles(2, 1)
	avx512.intTiles(4, 3, 2, 1)
	for _, s := range []isa{avx2, avx512} {
		s.requantize()
		s.byteRoutines()
	}
}

// kernels emits the amd64 assembly of package kernel.
func kernels() {
	for _, s := range []isa{avx2, avx512} {
		s.tiles("tiles", s.broadcast, true)
		s.tiles("interleavedTiles", s.load, false)
		s.reluGrad()
		s.routines()
		s.scaleBytes()
		s.maxPool()
		s.maxPoolGrad("maxPoolGrad", false)
		s.maxPoolGrad("maxPoolGradSum", true)
		s.blend()
		s.upsample()
		s.upsampleHeight()
		s.rgb()
		for _, side := range []int{8, 4, 2} {
			s.inverseDCT(side)
		}
	}
	transpose()
	transposeBytes()
}
