package memory

import (
	"os"
	"path"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const canMap = true

// mmap maps size bytes of zeros.
func mmap(size int) (bytes []byte, unmap func(), err error) {
	bytes, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	return bytes, func() { _ = unix.Munmap(bytes) }, err
}

// AdviseHugePages asks for the whole huge pages within x to be backed as such, which avoids most TLB misses.
func AdviseHugePages(x []float32) {
	const hugePage = 2 << 20
	start := unsafe.Pointer(unsafe.SliceData(x))
	bytes := unsafe.Slice((*byte)(start), 4*len(x))
	skip := int(-uintptr(start) % hugePage)
	if pages := (len(bytes) - skip) / hugePage; pages > 0 {
		_ = unix.Madvise(bytes[skip:][:pages*hugePage], unix.MADV_HUGEPAGE) // it is only advice
	}
}

// Release gives the whole pages within x back to the system. They stay usable, but their content is lost.
func Release(x []byte) {
	page := os.Getpagesize()
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(x))) % uintptr(page))
	if pages := (len(x) - skip) / page; pages > 0 {
		whole := x[skip:][:pages*page]
		_ = unix.Madvise(whole, unix.MADV_NOHUGEPAGE) // or the system would fill them again, to join their neighbours
		_ = unix.Madvise(whole, unix.MADV_DONTNEED)
	}
}

// A cgroupLayout says where one version of Linux's control groups reports memory.
type cgroupLayout struct {
	root                string
	limitFile, usedFile string
	cacheKey, sharedKey string // in memory.stat: of the page cache, and of the shared memory that it includes
}

// cgroupLayouts is keyed by the controller in a line of /proc/self/cgroup: none in version 2, and memory in version 1.
var cgroupLayouts = map[string]cgroupLayout{
	"":       {"/sys/fs/cgroup", "memory.max", "memory.current", "file", "shmem"},
	"memory": {"/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache", "total_shmem"},
}

// available returns the least of what the machine has left, and what each control group above this process has.
func available() (bytes int, known bool) {
	kilobytes, known := readNumber("/proc/meminfo", "MemAvailable:")
	bytes = kilobytes << 10

	for dir, layout := range cgroups {
		if free, limited := layout.available(dir); limited {
			bytes = min(bytes, free)
		}
	}
	return bytes, known
}

// containerLimit returns the least limit of any control group above this process, or 0 if that exceeds the machine.
func containerLimit() int {
	kilobytes, _ := readNumber("/proc/meminfo", "MemTotal:")
	least := 0
	for dir, layout := range cgroups {
		limit, limited := readNumber(path.Join(dir, layout.limitFile), "")
		if limited && limit < kilobytes<<10 && (least == 0 || limit < least) {
			least = limit
		}
	}
	return least
}

// cgroups yields the folder of this process's control group for memory, and of each above it.
func cgroups(yield func(dir string, layout cgroupLayout) bool) {
	groups, _ := os.ReadFile("/proc/self/cgroup") // without it, there are no limits
	for line := range strings.Lines(string(groups)) {
		// A line is ID:CONTROLLER:PATH.
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		layout, ok := cgroupLayouts[controller]
		if !ok {
			continue
		}
		for dir := path.Join(layout.root, group); strings.HasPrefix(dir, layout.root); dir = path.Dir(dir) {
			if !yield(dir, layout) {
				return
			}
		}
	}
}

// available returns what the group in dir has left, if it has a limit.
// The page cache counts as free, since the kernel gives it up when memory is needed. Shared memory, such as the files
// of a tmpfs, does not: only swap could take that.
func (l cgroupLayout) available(dir string) (bytes int, limited bool) {
	limit, limited := readNumber(path.Join(dir, l.limitFile), "")
	if !limited {
		return 0, false
	}
	used, _ := readNumber(path.Join(dir, l.usedFile), "")
	cache, _ := readNumber(path.Join(dir, "memory.stat"), l.cacheKey)
	shared, _ := readNumber(path.Join(dir, "memory.stat"), l.sharedKey)
	reclaimable := max(cache-shared, 0)
	return limit - max(used-reclaimable, 0), true
}

// readNumber returns the number that follows a word in a file, or if word is empty, that begins the file.
func readNumber(file, word string) (int, bool) {
	text, _ := os.ReadFile(file)
	words := append([]string{""}, strings.Fields(string(text))...)
	for i, w := range words[:len(words)-1] {
		if w == word {
			n, err := strconv.Atoi(words[i+1])
			return n, err == nil
		}
	}
	return 0, false
}
