//go:build cgo

package main

import (
	"context"

	"github.com/gaggle-ml/gaggle/internal/poll"
)

// A callerStore stands in for a store that only the caller can reach, such as one of PyTorch's.
//
// The library does not call back into the caller for it. Each request goes instead to the thread that waits for the
// join: gaggle_wait returns it, and the caller serves it and passes the reply to gaggle_answer.
type callerStore struct {
	requests chan storeRequest
	replies  chan []byte // has room for one, so that replying never blocks
}

// A storeRequest is a get or a set.
type storeRequest struct {
	key   string
	value []byte // nil for a get
}

func newCallerStore() callerStore {
	return callerStore{requests: make(chan storeRequest), replies: make(chan []byte, 1)}
}

// Set has the caller set a key.
func (s callerStore) Set(ctx context.Context, key string, value []byte) error {
	_, err := s.roundTrip(ctx, storeRequest{key: key, value: value})
	return err
}

// Get asks the caller for a key until it has a value.
func (s callerStore) Get(ctx context.Context, key string) ([]byte, error) {
	var value []byte
	err := poll.Until(ctx, func() (found bool, err error) {
		value, err = s.roundTrip(ctx, storeRequest{key: key})
		return len(value) > 0, err
	})
	return value, err
}

// roundTrip hands a request to the caller, and waits for the reply.
func (s callerStore) roundTrip(ctx context.Context, request storeRequest) ([]byte, error) {
	select {
	case s.requests <- request:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case value := <-s.replies:
		return value, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// reply passes on the caller's reply. It drops one for which there is no room, as in the zero callerStore.
func (s callerStore) reply(value []byte) {
	select {
	case s.replies <- value:
	default:
	}
}
