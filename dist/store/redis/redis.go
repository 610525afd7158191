// Package redis lets ranks meet at a Redis server.
// It is apart from package store so that only its users link a client.
package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/gaggle-ml/gaggle/internal/poll"
)

// keyTTL keeps a shared server from filling with the keys of jobs that are long over.
const keyTTL = 7 * 24 * time.Hour

// A Store is a [store.Store] on a Redis server. Its keys expire after a week.
type Store struct {
	client *redis.Client
	conn   atomic.Pointer[net.Conn] // the latest, for its addresses
}

// Dial connects to a server, given as HOST:PORT, or as a URL such as redis://:PASSWORD@HOST:PORT/DB,
// or rediss:// for TLS.
func Dial(ctx context.Context, address string) (*Store, error) {
	if !strings.Contains(address, "://") {
		address = "redis://" + address
	}
	options, err := redis.ParseURL(address)
	if bad, ok := errors.AsType[*url.Error](err); ok {
		err = bad.Err // without the URL, which may hold a password
	}
	if err != nil {
		return nil, fmt.Errorf("the address of the Redis store is not valid: %w", err)
	}

	s := &Store{}
	dial := redis.NewDialer(options)
	options.ContextTimeoutEnabled = true
	options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := dial(ctx, network, addr)
		if err == nil {
			s.conn.Store(&conn)
		}
		return conn, err
	}

	// Connect once by hand first, since the client would retry a failure, and log each try.
	probe, err := options.Dialer(ctx, options.Network, options.Addr)
	if err != nil {
		return nil, fmt.Errorf("store at %s: %w", options.Addr, err)
	}
	_ = probe.Close()

	s.client = redis.NewClient(options)
	if err := s.client.Ping(ctx).Err(); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("store at %s: %w", options.Addr, err)
	}
	return s, nil
}

// LocalAddr returns the address from which s reached the server.
func (s *Store) LocalAddr() net.Addr { return (*s.conn.Load()).LocalAddr() }

// RemoteAddr returns the address of the server.
func (s *Store) RemoteAddr() net.Addr { return (*s.conn.Load()).RemoteAddr() }

// Set gives key a value.
func (s *Store) Set(ctx context.Context, key string, value []byte) error {
	err := s.client.Set(ctx, key, value, keyTTL).Err()
	return s.wrapError("set", key, err)
}

// Get waits until key has a value, and returns it.
func (s *Store) Get(ctx context.Context, key string) (value []byte, err error) {
	err = poll.Until(ctx, func() (bool, error) {
		reply, err := s.client.Get(ctx, key).Bytes()
		if errors.Is(err, redis.Nil) {
			return false, nil
		}
		value = reply
		return true, err
	})
	return value, s.wrapError("get", key, err)
}

// wrapError adds the server, the operation and the key to an error, unless that is nil.
func (s *Store) wrapError(verb, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("store at %s: %s %q: %w", s.client.Options().Addr, verb, key, err)
}

// Close disconnects.
func (s *Store) Close() error { return s.client.Close() }
