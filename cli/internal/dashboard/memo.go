package dashboard

import (
	"fmt"
	"os"
	"sync"
)

// maxMemos bounds a memo, which would otherwise keep what it knows of files that have gone.
const maxMemos = 20_000

// A memo keeps what was made of some files, until they change. Its zero value is empty. It is safe for concurrent use.
type memo[T any] struct {
	mu     sync.Mutex
	byPath map[string]stamped[T]
}

type stamped[T any] struct {
	value T
	stamp string // the file's size and time
}

// get returns read(path), or the zero value if there is no such regular file.
func (m *memo[T]) get(path string, read func(path string) T) (value T) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return value
	}
	stamp := fmt.Sprint(info.Size(), info.ModTime().UnixNano())

	m.mu.Lock()
	defer m.mu.Unlock()
	if known := m.byPath[path]; known.stamp == stamp {
		return known.value
	}
	if m.byPath == nil || len(m.byPath) == maxMemos {
		m.byPath = map[string]stamped[T]{}
	}
	value = read(path)
	m.byPath[path] = stamped[T]{value, stamp}
	return value
}
