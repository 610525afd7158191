package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// admitTimeout is how long a stranger may hold a connection without proving itself.
const admitTimeout = 30 * time.Second

// A Config describes one rank of a job.
type Config struct {
	Rank, Size int
	Job, Token string
	Timeout    time.Duration // of any wait for other ranks
	TCPOnly    bool
	Host       string // ranks with the same are on one host; empty asks the system
}

// A Route is a rank's place in the network.
type Route struct {
	Self netip.Addr // what other ranks dial
	// Store, if valid, is the store's host. A rank that reached the store over loopback is there.
	Store netip.Addr
	// Everywhere listens on all interfaces, not only on Self.
	Everywhere bool
}

// A Node is a rank's listeners. It lives until it and all of its meshes are closed.
type Node struct {
	config Config
	route  Route
	card   Card
	secret secret

	users     atomic.Int32
	listeners []net.Listener
	closed    context.Context
	close     context.CancelFunc
	running   sync.WaitGroup
	deaf      atomic.Pointer[error] // why the last Accept failed, if it did
	enrolled  chan struct{}         // closed once this node takes no enrolments

	mu       sync.Mutex
	arrivals map[ticket]chan net.Conn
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
	n := &Node{
		config: c, route: route, secret: newSecret(c.Job, c.Token), listeners: []net.Listener{tcp},
		enrolled: make(chan struct{}), arrivals: map[ticket]chan net.Conn{},
		card: Card{
			ID: self[:], Rank: c.Rank, Host: cmp.Or(c.Host, hostName()), Process: thisProcess, Cores: allowedCores(),
			Addr: netip.AddrPortFrom(route.Self, uint16(tcp.Addr().(*net.TCPAddr).Port)),
		},
	}
	if canShare && !c.TCPOnly {
		if local, err := net.Listen("unix", n.card.localName()); err == nil { // else TCP serves
			n.listeners, n.card.Shares = append(n.listeners, local), true
		}
	}
	n.users.Store(1)
	n.closed, n.close = context.WithCancel(context.Background())
	for _, l := range n.listeners {
		n.running.Go(func() { n.accept(l) })
	}
	return n, nil
}

// Close gives up one use of the node.
func (n *Node) Close() {
	if n.users.Add(-1) > 0 {
		return
	}
	for _, l := range n.listeners {
		_ = l.Close()
	}
	n.close()
	n.running.Wait()
}

func (n *Node) accept(l net.Listener) {
	for {
		conn, err := l.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			n.deaf.Store(&err)
			time.Sleep(50 * time.Millisecond) // out of descriptors, until some stranger leaves
		default:
			n.deaf.Store(nil)
			n.running.Go(func() { n.admit(conn) })
		}
	}
}

// excuse puts the absence of other ranks down to this one, if it cannot let them in.
func (n *Node) excuse(absence error) error {
	if err := n.deaf.Load(); err != nil {
		return fmt.Errorf("rank %d cannot accept connections (%w), so %w", n.card.Rank, *err, absence)
	}
	return absence
}

// admit holds a connection that proves itself until this rank asks for it.
func (n *Node) admit(conn net.Conn) {
	ctx, cancel := context.WithTimeout(n.closed, admitTimeout)
	defer cancel()
	var t ticket
	if converse(ctx, conn, func() (err error) { t, err = n.secret.admit(conn, id(n.card.ID)); return err }) != nil {
		return
	}
	var tooLate chan struct{}
	if t.purpose == forEnrolment {
		tooLate = n.enrolled
	}
	select {
	case n.arrival(t) <- conn:
		return
	case <-tooLate:
	case <-n.closed.Done():
	}
	_ = conn.Close()
}

func (n *Node) arrival(t ticket) chan net.Conn {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.arrivals[t] == nil {
		n.arrivals[t] = make(chan net.Conn)
	}
	return n.arrivals[t]
}

// await returns the one connection that will come with ticket t.
func (n *Node) await(ctx context.Context, t ticket) (net.Conn, error) {
	select {
	case conn := <-n.arrival(t):
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.arrivals, t)
		return conn, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// dial connects to a node: by a Unix socket if the two can share memory, and else by TCP.
func (n *Node) dial(ctx context.Context, to Card, t ticket) (conn net.Conn, err error) {
	var dialer net.Dialer
	sameHost := to.Host == n.card.Host
	if sameHost && to.Shares && n.card.Shares {
		conn, _ = dialer.DialContext(ctx, "unix", to.localName()) // a sandbox may forbid it
	}
	if conn == nil {
		addr := to.Addr
		if !sameHost && addr.Addr().IsLoopback() && n.route.Store.IsValid() {
			addr = netip.AddrPortFrom(n.route.Store, addr.Port())
		}
		if conn, err = dialer.DialContext(ctx, "tcp", addr.String()); err != nil {
			if !sameHost && to.Addr.Addr().IsLoopback() {
				err = fmt.Errorf("%w (it gave a loopback address: set GAGGLE_ADDR on its host)", err)
			}
			return nil, err
		}
	}
	return conn, converse(ctx, conn, func() error { return n.secret.introduce(conn, id(to.ID), t) })
}

// converse runs talk until ctx ends. On failure it closes conn.
func converse(ctx context.Context, conn net.Conn, talk func() error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := talk()
	if !stop() {
		return ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}
