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

// defaultDialTimeout is how long a rank that has set no timeout waits for another to serve a TCP store.
const defaultDialTimeout = 10 * time.Minute

// joinSettings is the JSON that gaggle_join takes. The fields besides Config say which Store to put in it.
type joinSettings struct {
	dist.Config
	Kind     string   // of store: "file", "tcp", "redis", "caller" for the caller's own, or "" for none
	Address  string   // a folder, or a server's address
	Serve    bool     // whether this rank runs the TCP store's server while it joins
	Prefixes []string // to wrap the store in, innermost first
}

// startJoin starts to join the group that some joinSettings describe.
func startJoin(settingsJSON string) *work {
	var s joinSettings
	if err := json.Unmarshal([]byte(settingsJSON), &s); err != nil {
		return failedWork(err)
	}
	callers := newCallerStore()
	w := startWork(func(ctx context.Context) (outcome, error) {
		g, err := s.join(ctx, callers)
		return outcome{group: g}, err
	})
	w.store = callers
	return w
}

// join opens the store, joins the group through it, and closes it, since a group needs it only to form.
func (s joinSettings) join(ctx context.Context, callers callerStore) (*dist.Group, error) {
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
		client, err := s.dialTCP(ctx)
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

// dialTCP connects to a TCP store. It retries, since the server may start after this rank.
func (s joinSettings) dialTCP(ctx context.Context) (*store.TCP, error) {
	timeout := cmp.Or(s.Timeout, defaultDialTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var client *store.TCP
	var dialErr error // of the latest attempt
	err := poll.Until(ctx, func() (bool, error) {
		client, dialErr = store.Dial(ctx, s.Address)
		return dialErr == nil, nil
	})
	if err != nil {
		return nil, fmt.Errorf("nothing served the store at %s within %v: %w", s.Address, timeout, dialErr)
	}
	return client, nil
}

// syncEnvironment brings Go's copy of the environment, made when the library was loaded, up to date with C's.
// A Python program may have set variables such as RANK since then.
func syncEnvironment() {
	current := cEnvironment()
	for name, value := range current {
		if os.Getenv(name) != value {
			_ = os.Setenv(name, value)
		}
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if _, ok := current[name]; !ok {
			_ = os.Unsetenv(name)
		}
	}
}

// cEnvironment returns the variables in C's environ, which is an array of "NAME=value" that ends with NULL.
func cEnvironment() map[string]string {
	variables := map[string]string{}
	entry := C.gaggle_environ()
	for entry != nil && *entry != nil {
		name, value, _ := strings.Cut(C.GoString(*entry), "=")
		variables[name] = value
		entry = (**C.char)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(*entry)))
	}
	return variables
}
