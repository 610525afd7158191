//go:build !amd64 || purego

package reduce

var (
	vectorAnd, vectorOr, vectorXor routines

	combiners [len(table{})][numOps]routines
	dividers  [len(table{})][2]func(x *byte, n int, divisor uint64)
)
