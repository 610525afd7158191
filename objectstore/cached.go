package objectstore

import (
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// refreshInterval is how often credentials' files are read again, since a login or a sidecar may replace them.
const refreshInterval = 5 * time.Minute

// A cached holds settings that come from the environment, and from the files that it names.
type cached[T any] struct {
	mu          sync.Mutex
	value       T
	environment []string
	loaded      time.Time
}

// get returns the settings. It loads them again once they are old, or a variable with the given prefix has changed.
func (c *cached[T]) get(prefix string, load func() (T, error)) (T, error) {
	environment := slices.DeleteFunc(os.Environ(), func(v string) bool { return !strings.HasPrefix(v, prefix) })
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.loaded) < refreshInterval && slices.Equal(environment, c.environment) {
		return c.value, nil
	}
	value, err := load()
	if err == nil {
		c.value, c.environment, c.loaded = value, environment, time.Now()
	}
	return value, err
}
