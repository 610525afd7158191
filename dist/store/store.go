// Package store is how the ranks of a job meet: a small map that all of them can reach.
//
// Ranks can also meet in a folder ([File]), or at a Redis server (the package below this one).
// [TCP] and [Server] speak the protocol of PyTorch's TCPStore, so either works with its
// counterpart in PyTorch. That protocol is neither authenticated nor encrypted: keep no secret in a store.
package store

import (
	"context"
	"slices"
	"sync"
)

// A Store maps keys to values. Its methods are safe for concurrent use.
type Store interface {
	// Set gives key a value, replacing any that it had.
	Set(ctx context.Context, key string, value []byte) error
	// Get waits until key has a value, and returns it.
	Get(ctx context.Context, key string) ([]byte, error)
}

// Memory is a Store for ranks that are goroutines of one process. Its zero value is empty.
type Memory struct {
	mu      sync.Mutex
	values  map[string][]byte
	changed chan struct{} // made by the first to wait, and closed by Set
}

// Set gives key a copy of value.
func (m *Memory) Set(_ context.Context, key string, value []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[string][]byte{}
	}
	m.values[key] = slices.Clone(value)
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
	return nil
}

// Get waits until key has a value, and returns a copy of it.
func (m *Memory) Get(ctx context.Context, key string) ([]byte, error) {
	for {
		m.mu.Lock()
		value, ok := m.values[key]
		if m.changed == nil {
			m.changed = make(chan struct{})
		}
		changed := m.changed
		m.mu.Unlock()

		if ok {
			return slices.Clone(value), nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
