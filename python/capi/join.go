package main

// #include "gaggle.h"
import "C"

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"
	"unsafe"

	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/dist/store"
	"github.com/gaggle-ml/gaggle/dist/store/redis"
	"github.com/gaggle-ml/gaggle/internal/poll"
)

// dialFor is how long a rank that has set no timeout waits for another to serve a TCP store.
const dialFor = 10 * time.Minute

type settings struct {
	dist.Config        // without its Store
	Kind        string // of store: none, "file", "tcp", "redis", or "caller"
	Address     string
	Serve       bool
	Prefixes    []string // from the innermost
}

func join(text string) *work {
	var s settings
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return failed(err)
	}
	callers := relay{make(chan question), make(chan []byte, 1)}
	w := goWork(func(ctx context.Context) (o outcome, err error) {
		o.group, err = s.join(ctx, callers)
		return o, err
	})
	w.store = callers
	return w
}

func (s settings) join(ctx context.Context, callers relay) (*dist.Group, error) {
	if s.Serve {
		server, err := store.Listen(s.Address)
		if err != nil {
			return nil, fmt.Errorf("cannot serve the store: %w", err)
		}
		defer func() { _ = server.Close() }()
	}
	switch s.Kind {
	case "file":
		s.Store = store.File{Dir: s.Address}
	case "caller":
		s.Store = callers
	case "tcp":
		client, err := s.dial(ctx)
		if err != nil {
			return nil, err
		}
		defer func() { _ = client.Close() }()
		s.Store = client
	case "redis":
		client, err := redis.Dial(ctx, s.Address)
		if err != nil {
			return nil, err
		}
		defer func() { _ = client.Close() }()
		s.Store = client
	}
	for _, name := range s.Prefixes {
		s.Store = store.Prefix{Name: name, Store: s.Store}
	}
	return dist.Join(ctx, s.Config)
}

// dial waits for a TCP store, whose server may start after this rank.
func (s settings) dial(ctx context.Context) (client *store.TCP, err error) {
	limit := cmp.Or(s.Timeout, dialFor)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if poll.Until(ctx, func() (bool, error) { client, err = store.Dial(ctx, s.Address); return err == nil, nil }) != nil {
		return nil, fmt.Errorf("nothing served the store at %s within %v: %w", s.Address, limit, err)
	}
	return client, nil
}

// A relay is a store that the caller keeps. Its questions are put to the thread that waits for the join.
type relay struct {
	questions chan question
	answers   chan []byte
}

type question struct {
	key   string
	value []byte // nil for a get
}

func (r relay) Set(ctx context.Context, key string, value []byte) error {
	_, err := r.ask(ctx, question{key, value})
	return err
}

func (r relay) Get(ctx context.Context, key string) (value []byte, err error) {
	err = poll.Until(ctx, func() (bool, error) {
		value, err = r.ask(ctx, question{key: key})
		return len(value) > 0, err
	})
	return value, err
}

func (r relay) ask(ctx context.Context, q question) ([]byte, error) {
	select {
	case r.questions <- q:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case value := <-r.answers:
		return value, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r relay) answer(value []byte) {
	select {
	case r.answers <- value:
	default:
	}
}

// followEnvironment brings Go's copy of the environment, made when the library was loaded, up to date with C's.
func followEnvironment() {
	now := map[string]string{}
	for entry := C.gaggle_environ(); entry != nil && *entry != nil; entry = (**C.char)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(*entry))) {
		name, value, _ := strings.Cut(C.GoString(*entry), "=")
		now[name] = value
	}
	for name, value := range now {
		if os.Getenv(name) != value {
			_ = os.Setenv(name, value)
		}
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if _, kept := now[name]; !kept {
			_ = os.Unsetenv(name)
		}
	}
}
