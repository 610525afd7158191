package mix

import "fmt"

// FileKey returns 48 bits that identify a file of a dataset. They depend on its size as well as its relative path,
// so that a file that was replaced is new, and so is one that only shares its name with a file of another folder.
// Models store them, so they never change.
func FileKey(path string, size int64) uint64 { return Text(fmt.Sprint(path, " ", size)) >> 16 }
