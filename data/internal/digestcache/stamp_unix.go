//go:build unix

package digestcache

import (
	"crypto/sha256"
	"encoding/binary"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// StampOf returns the stamp of a file, by its path within a folder.
func StampOf(folder, path string) Stamp {
	now := time.Now()
	var s unix.Stat_t
	err := unix.Stat(filepath.Join(folder, path), &s)
	if err != nil || !isSettled(time.Unix(s.Ctim.Unix()), now) {
		return Stamp{}
	}
	var b []byte
	for _, n := range []int64{s.Size, int64(s.Ino), s.Mtim.Nano(), s.Ctim.Nano()} {
		b = binary.LittleEndian.AppendUint64(b, uint64(n))
	}
	sum := sha256.Sum256(append(b, path...))
	return Stamp(sum[:])
}

// isSettled reports whether the file system's clock has ticked since a file changed. Until then, another write could
// leave its times as they are.
func isSettled(changed, now time.Time) bool {
	tick := 20 * time.Millisecond // twice the kernel's longest
	if changed.Nanosecond() == 0 {
		tick += 2 * time.Second // as on FAT
	}
	return now.Sub(changed) > tick
}
