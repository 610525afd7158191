package serve

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// A connLimiter is a listener that keeps a server's connections within a limit, so that the process never runs out of
// file descriptors. At the limit, a new connection takes the place of the one that has been idle longest.
type connLimiter struct {
	net.Listener
	ctx     context.Context // ends any wait for room
	limit   int
	crowded atomic.Bool // a connection is waiting for room

	mu        sync.Mutex
	idleSince map[net.Conn]time.Time // for each open connection; zero while it is in use
}

// connectionLimit returns how many of a number of file descriptors may be connections.
// The others are for loading models, and for whatever else the process does.
func connectionLimit(descriptors int) int {
	return max(1, descriptors-max(32, descriptors/8))
}

func limitConnections(ctx context.Context, l net.Listener, limit int) *connLimiter {
	return &connLimiter{Listener: l, ctx: ctx, limit: limit, idleSince: map[net.Conn]time.Time{}}
}

// Accept returns the next connection, once there is room for it.
func (l *connLimiter) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	for !l.makeRoom() && l.ctx.Err() == nil {
		l.crowded.Store(true)
		time.Sleep(5 * time.Millisecond)
	}
	l.crowded.Store(false)
	return conn, nil
}

// makeRoom reports whether there is room for one more connection, and closes an idle one if that takes it.
func (l *connLimiter) makeRoom() bool {
	// A client that has only just had its answer may be sending its next request, which closing would lose.
	const leastIdle = 100 * time.Millisecond

	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.idleSince) < l.limit {
		return true
	}
	var oldest net.Conn
	oldestSince := time.Now().Add(-leastIdle)
	for conn, since := range l.idleSince {
		if !since.IsZero() && since.Before(oldestSince) {
			oldest, oldestSince = conn, since
		}
	}
	if oldest == nil {
		return false
	}
	delete(l.idleSince, oldest)
	go oldest.Close() // with TLS, closing writes, and so may block
	return true
}

// track is the [http.Server]'s ConnState.
func (l *connLimiter) track(conn net.Conn, state http.ConnState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch state {
	case http.StateNew, http.StateActive:
		l.idleSince[conn] = time.Time{}
	case http.StateIdle:
		l.idleSince[conn] = time.Now()
	default:
		delete(l.idleSince, conn)
	}
}

// takeTurns wraps a handler so that, while a connection waits for room, the busy ones end after their next reply.
func (l *connLimiter) takeTurns(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if l.crowded.Load() {
			w.Header().Set("Connection", "close")
		}
		h.ServeHTTP(w, r)
	})
}
