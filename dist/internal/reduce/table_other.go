//go:build !amd64 || purego

package reduce

// This build has no assembly, so the tables of table_amd64.go are empty.
var (
	vectorAnd, vectorOr, vectorXor routines

	combiners [len(table{})][numOps]routines
	dividers  [len(table{})][2]vectorDivide
)
