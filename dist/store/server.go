package store

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// validateTimeout is how long a client may hold a connection without showing that it speaks the protocol.
const validateTimeout = 30 * time.Second

// A Server holds a store for [TCP] clients and PyTorch's. A client that breaks the protocol,
// or stops reading, harms only its own connection.
type Server struct {
	listener net.Listener
	stop     context.CancelFunc // ends every connection
	running  sync.WaitGroup     // counts its goroutines

	mu      sync.Mutex
	table   *table
	waiting map[chan struct{}]request // each channel is closed and removed once its request's wait is over
}

// Listen starts a server at a TCP address, such as "127.0.0.1:29500". Port 0 picks a free one.
// An absolute path, or on Linux a name that begins with @, is a Unix socket.
func Listen(addr string) (*Server, error) {
	listener, err := net.Listen(network(addr), addr)
	if err != nil {
		return nil, fmt.Errorf("store: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{listener: listener, stop: stop, table: newTable(), waiting: map[chan struct{}]request{}}
	s.running.Go(func() { s.accept(ctx) })
	return s, nil
}

// Addr returns the address at which s listens.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Close stops the server and drops its clients.
func (s *Server) Close() error {
	err := s.listener.Close()
	s.stop()
	s.running.Wait()
	return err
}

// accept serves each client that connects, until the listener is closed.
func (s *Server) accept(ctx context.Context) {
	for {
		conn, err := s.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(50 * time.Millisecond) // out of descriptors, until some client leaves
		default:
			s.running.Go(func() { s.serve(ctx, conn) })
		}
	}
}

// serve answers a client's requests, until the client leaves or breaks the protocol, or ctx ends.
func (s *Server) serve(ctx context.Context, conn net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })

	// Another goroutine reads the requests, since one may arrive during a wait, to cancel it.
	requests := make(chan request)
	s.running.Go(func() { readRequests(ctx, conn, requests) })

	var ready chan struct{} // closed when the wait in progress is over; nil if there is none
	defer func() { s.unwatch(ready) }()
	for {
		var reply []byte
		select {
		case <-ready:
			ready, reply = nil, []byte{replyReady}
		case q, ok := <-requests:
			if !ok {
				return
			}
			if q.waits() || q.op == opCancelWait {
				s.unwatch(ready)
				ready = nil
			}
			answer, wait, err := s.apply(q)
			if err != nil { // for which the protocol has no reply
				return
			}
			reply, ready = answer, cmp.Or(wait, ready)
		}
		if len(reply) == 0 {
			continue
		}
		if _, err := conn.Write(reply); err != nil {
			return
		}
	}
}

// readRequests checks a client's first message, and passes on those that follow. It closes requests at any error.
func readRequests(ctx context.Context, conn net.Conn, requests chan<- request) {
	defer close(requests)
	r := bufio.NewReader(conn)
	_ = conn.SetReadDeadline(time.Now().Add(validateTimeout)) // on a closed connection, the read fails too
	d := decoder{r: r}
	if d.fixed(1) != uint64(opValidate) || d.fixed(4) != magic {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})

	for {
		q, err := readRequest(r)
		if err != nil {
			return
		}
		select {
		case requests <- q:
		case <-ctx.Done():
			return
		}
	}
}

// apply carries out a request, and ends the waits that it satisfies. If the request itself has to wait,
// it returns no reply, but a channel that is closed once the wait is over.
func (s *Server) apply(q request) (reply []byte, ready chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	reply, err = s.table.apply(q)
	maySetKey := len(q.values) > 0 || q.op == opAdd || q.op == opBarrier
	if maySetKey {
		for ready, waiter := range s.waiting {
			if s.table.ends(waiter) {
				close(ready)
				delete(s.waiting, ready)
			}
		}
	}
	if err != nil || !q.waits() {
		return reply, nil, err
	}
	if s.table.ends(q) {
		return []byte{replyReady}, nil, nil
	}
	ready = make(chan struct{})
	s.waiting[ready] = q
	return nil, ready, nil
}

// unwatch withdraws a channel that apply returned, which may be nil.
func (s *Server) unwatch(ready chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.waiting, ready)
}
