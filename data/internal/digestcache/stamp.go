package digestcache

import "crypto/sha256"

// A Stamp is a hash of a file's path, size, inode, and times of modification and change. Any later write gives the file
// another. The zero Stamp is that of a file for which this cannot be promised, and no cache holds it.
type Stamp [16]byte

// Member returns the stamp of a file that is stored, under a name, within the one that has s.
func (s Stamp) Member(name string) Stamp {
	if s == (Stamp{}) {
		return s
	}
	sum := sha256.Sum256(append(s[:], name...))
	return Stamp(sum[:])
}

// A Stamper is a file system whose files have stamps.
type Stamper interface{ Stamp(name string) Stamp }
