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

func mapped(size int) (bytes []byte, unmap func(), err error) {
	bytes, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	return bytes, func() { _ = unix.Munmap(bytes) }, err
}

// Enlarge asks for x to be backed by huge pages, which spare the processor most of its address translations.
func Enlarge(x []float32) {
	const huge = 2 << 20
	bytes := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(x))), 4*len(x))
	if skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(x))) % huge); len(bytes) >= skip+huge {
		_ = unix.Madvise(bytes[skip:][:(len(bytes)-skip)/huge*huge], unix.MADV_HUGEPAGE) // it is only advice
	}
}

// available returns the least of what the machine has left, and what each control group above this process has.
func available() (bytes int, known bool) {
	kilobytes, known := number("/proc/meminfo", "MemAvailable:")
	bytes = kilobytes << 10
	groups, _ := os.ReadFile("/proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		root, limitFile, usedFile, cacheKey := "/sys/fs/cgroup", "memory.max", "memory.current", "file"
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controller, group, _ := strings.Cut(rest, ":")
		if controller == "memory" {
			root, limitFile, usedFile, cacheKey = root+"/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"
		} else if controller != "" {
			continue
		}
		for dir := path.Join(root, group); strings.HasPrefix(dir, root); dir = path.Dir(dir) {
			if limit, ok := number(path.Join(dir, limitFile), ""); ok {
				used, _ := number(path.Join(dir, usedFile), "")
				cache, _ := number(path.Join(dir, "memory.stat"), cacheKey)
				bytes = min(bytes, limit-max(used-cache, 0))
			}
		}
	}
	return bytes, known
}

// number returns the number that follows a word in a file, or with no word, the file's first.
func number(file, word string) (int, bool) {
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
