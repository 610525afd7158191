package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gaggle-ml/gaggle/internal/poll"
)

// handshakeTimeout is how long an accepted connection may take to prove that it belongs to the job. It is for
// strangers: a rank that was paused or starved for longer dials again.
const handshakeTimeout = 30 * time.Second

// A Config describes one rank of a job.
type Config struct {
	Rank, Size int
	Job, Token string        // together, the secret of the handshake
	Timeout    time.Duration // of any wait for other ranks
	TCPOnly    bool          // share no memory, even on one host
	Host       string        // equal for the ranks of one host; if empty, the system is asked
}

// A Route is a rank's place in the network.
type Route struct {
	// Self is the address that other ranks dial.
	Self netip.Addr
	// Store, if valid, is the address of the store's host. A rank of another host that gives a loopback address
	// reached the store over loopback, and so is dialed at this one.
	Store netip.Addr
	// Everywhere listens on all interfaces, not only on Self.
	Everywhere bool
}

// A Node is a rank's listeners. It lives until it and all of its meshes are closed.
type Node struct {
	config   Config
	route    Route
	endpoint Endpoint
	secret   secret

	refs           atomic.Int32 // one for the caller of Listen, and one for each mesh
	listeners      []net.Listener
	ctx            context.Context // ends with the last Close
	cancel         context.CancelFunc
	running        sync.WaitGroup        // the accept loops, and a goroutine for each connection not yet claimed
	acceptErr      atomic.Pointer[error] // why the last Accept failed, if it did
	rendezvousOver chan struct{}         // closed once rank 0 takes no more join requests

	mu       sync.Mutex
	incoming map[connKey]chan net.Conn // hands each accepted connection to the goroutine that awaits its key
}

// Listen starts a node.
func Listen(c Config, route Route) (*Node, error) {
	addr := netip.AddrPortFrom(route.Self, 0).String()
	if route.Everywhere {
		addr = ":0"
	}
	tcp, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}

	self := randomID()
	port := uint16(tcp.Addr().(*net.TCPAddr).Port)
	n := &Node{
		config: c,
		route:  route,
		endpoint: Endpoint{
			ID:      self[:],
			Rank:    c.Rank,
			Addr:    netip.AddrPortFrom(route.Self, port),
			Host:    cmp.Or(c.Host, hostName()),
			Process: thisProcess,
			Cores:   cpuAffinity(),
		},
		secret:         newSecret(c.Job, c.Token),
		listeners:      []net.Listener{tcp},
		rendezvousOver: make(chan struct{}),
		incoming:       map[connKey]chan net.Conn{},
	}
	if canShareMemory && !c.TCPOnly {
		// Shared memory is passed over a Unix socket. Without one, TCP serves.
		if local, err := net.Listen("unix", n.endpoint.unixAddr()); err == nil {
			n.listeners = append(n.listeners, local)
			n.endpoint.Shares = true
		}
	}

	n.refs.Store(1)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	for _, l := range n.listeners {
		n.running.Go(func() { n.acceptLoop(l) })
	}
	return n, nil
}

// Close gives up one reference to the node. The last closes its listeners.
func (n *Node) Close() {
	if n.refs.Add(-1) > 0 {
		return
	}
	for _, l := range n.listeners {
		_ = l.Close()
	}
	n.cancel()
	n.running.Wait()
}

func (n *Node) acceptLoop(l net.Listener) {
	for {
		conn, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			// The process is probably out of descriptors, which may pass.
			n.acceptErr.Store(&err)
			time.Sleep(50 * time.Millisecond)
		default:
			n.acceptErr.Store(nil)
			n.running.Go(func() { n.handleConn(conn) })
		}
	}
}

// withAcceptError takes an error that says that other ranks are absent. If this rank cannot accept connections,
// it adds that as the cause.
func (n *Node) withAcceptError(absence error) error {
	if err := n.acceptErr.Load(); err != nil {
		return fmt.Errorf("rank %d cannot accept connections (%w), so %w", n.endpoint.Rank, *err, absence)
	}
	return absence
}

// handleConn runs the handshake on an accepted connection, and then holds it until this rank asks for its key.
func (n *Node) handleConn(conn net.Conn) {
	// Only reading is limited, so that a dialer that was sent this node's proof is never dropped.
	_ = conn.SetReadDeadline(time.Now().Add(handshakeTimeout)) // on a closed connection, the handshake fails too
	var key connKey
	err := runOrClose(n.ctx, conn, func() (err error) {
		key, err = n.secret.listenerHandshake(conn, id(n.endpoint.ID))
		return err
	})
	if err != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})

	var tooLate chan struct{}
	if key.kind == connRendezvous {
		tooLate = n.rendezvousOver
	}
	select {
	case n.incomingFor(key) <- conn:
		return
	case <-tooLate:
	case <-n.ctx.Done():
	}
	_ = conn.Close()
}

// incomingFor returns the channel for connections with a key. Either its sender or its receiver may come first.
func (n *Node) incomingFor(key connKey) chan net.Conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.incoming[key] == nil {
		n.incoming[key] = make(chan net.Conn)
	}
	return n.incoming[key]
}

// awaitConn returns the one connection that will come with a key.
func (n *Node) awaitConn(ctx context.Context, key connKey) (net.Conn, error) {
	select {
	case conn := <-n.incomingFor(key):
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.incoming, key)
		return conn, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// redial is dial, but tries again while the node hangs up during the handshake, as it does at handshakeTimeout.
// A node that is gone refuses the next connection, so that still fails at once.
func (n *Node) redial(ctx context.Context, to Endpoint, key connKey) (conn net.Conn, err error) {
	err = poll.Until(ctx, func() (done bool, err error) {
		conn, err = n.dial(ctx, to, key)
		if hungUp(err) {
			return false, nil
		}
		return true, err
	})
	return conn, err
}

// hungUp reports whether err says that the other end closed a connection.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET)
}

// dial connects to a node, and runs the handshake.
func (n *Node) dial(ctx context.Context, to Endpoint, key connKey) (net.Conn, error) {
	conn, err := n.dialSocket(ctx, to)
	if err != nil {
		return nil, err
	}
	handshake := func() error { return n.secret.dialerHandshake(conn, id(to.ID), key) }
	if err := runOrClose(ctx, conn, handshake); err != nil {
		return nil, err
	}
	return conn, nil
}

// dialSocket connects to a node by a Unix socket if the two can share memory, and else by TCP.
func (n *Node) dialSocket(ctx context.Context, to Endpoint) (net.Conn, error) {
	var dialer net.Dialer
	sameHost := to.Host == n.endpoint.Host
	if sameHost && to.Shares && n.endpoint.Shares {
		// A sandbox may forbid this, and still allow TCP.
		if conn, err := dialer.DialContext(ctx, "unix", to.unixAddr()); err == nil {
			return conn, nil
		}
	}

	addr := to.Addr
	remoteLoopback := !sameHost && addr.Addr().IsLoopback()
	if remoteLoopback && n.route.Store.IsValid() {
		addr = netip.AddrPortFrom(n.route.Store, addr.Port())
	}
	conn, err := dialer.DialContext(ctx, "tcp", addr.String())
	if err != nil && remoteLoopback {
		return nil, fmt.Errorf("%w (it gave a loopback address: set GAGGLE_ADDR on its host)", err)
	}
	return conn, err
}

// runOrClose runs f, which does I/O on conn. If ctx ends first, it closes conn to interrupt f.
// Whenever it returns an error, conn is closed.
func runOrClose(ctx context.Context, conn net.Conn, f func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := f()
	if !stop() {
		return ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}
