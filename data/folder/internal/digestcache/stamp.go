package digestcache

// A Stamp is a hash of a file's path, size, inode, and times of modification and change. Any later write gives the file
// another. The zero Stamp is that of a file for which this cannot be promised, and no cache holds it.
type Stamp [16]byte
