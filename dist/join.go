package dist

import (
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/gaggle-ml/gaggle/dist/store"
	"github.com/gaggle-ml/gaggle/internal/poll"
	"github.com/gaggle-ml/gaggle/internal/transport"
)

// storeTries is how many reads in a row, over about half a second, show that a caller's own store is broken.
const storeTries = 10

// Join meets the other ranks of the job, and returns once it is connected to all of them.
// With no launcher and a zero Config it returns a group of one. ctx governs only the joining.
func Join(ctx context.Context, c Config) (*Group, error) {
	s, err := c.resolve(os.Getenv)
	if err != nil {
		return nil, fmt.Errorf("dist: %w", err)
	}
	return s.join(ctx)
}

func (s settings) join(ctx context.Context) (g *Group, err error) {
	key, err := s.key()
	if err != nil {
		return nil, fmt.Errorf("dist: %w", err)
	}
	var mesh *transport.Mesh
	switch deadline := time.Now().Add(s.Timeout); {
	case s.Size == 1:
		mesh, err = transport.Alone(s.Timeout), ctx.Err()
	case s.Rank == 0:
		mesh, err = s.convene(ctx, key, deadline)
	default:
		mesh, err = s.enrol(ctx, key, deadline)
	}
	if err != nil {
		return nil, fmt.Errorf("dist: %w", err)
	}
	return newGroup(mesh, s.algorithm), nil
}

// key is where rank 0 leaves its invitation. Jobs with different tokens have different keys.
// Anyone may read the store, so the token's hash is slow to compute, and cut short.
func (s settings) key() (string, error) {
	key := "gaggle/" + s.Job + "/invitation"
	if s.Token == "" || s.Size == 1 {
		return key, nil
	}
	hash, err := pbkdf2.Key(sha256.New, s.Token, []byte(key), 100_000, sha256.Size)
	return fmt.Sprintf("%s/%.4x", key, hash), err
}

// convene is rank 0's way to join.
func (s settings) convene(ctx context.Context, key string, deadline time.Time) (*transport.Mesh, error) {
	if s.store == nil && !s.served {
		addr := s.master
		if _, port, err := net.SplitHostPort(addr); err == nil && !s.oneHost {
			addr = ":" + port
		}
		server, err := store.Listen(addr)
		if err != nil {
			return nil, fmt.Errorf("rank 0 cannot serve the store: %w; set MASTER_PORT to a free port", err)
		}
		defer func() { _ = server.Close() }()
	}
	var node *transport.Node
	err := retry(ctx, deadline, func(ctx context.Context) (err error) {
		node, err = s.visit(ctx, func(st store.Store, n *transport.Node) error {
			invitation, err := n.Invitation()
			if err == nil {
				err = st.Set(ctx, key, invitation)
			}
			if err != nil && s.store != nil && ctx.Err() == nil { // the caller's own store is not one that is still starting
				return transport.Refusal(fmt.Sprint("rank 0 cannot write to the store: ", err))
			}
			return err
		})
		return err
	})
	if isRefusal(err) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("rank 0 cannot reach the store: %w", err)
	}
	defer node.Close()
	roster, err := node.Convene(ctx, deadline)
	if err != nil {
		return nil, err
	}
	return node.Connect(ctx, roster)
}

// enrol is every other rank's way. The store may not be up yet, or may hold an invitation from a
// job that has ended, so it tries until rank 0 answers.
func (s settings) enrol(ctx context.Context, key string, deadline time.Time) (*transport.Mesh, error) {
	var node *transport.Node
	var roster []transport.Card
	failures := 0
	err := retry(ctx, deadline, func(bounded context.Context) (err error) {
		node, err = s.visit(bounded, func(st store.Store, n *transport.Node) error {
			invitation, err := st.Get(bounded, key)
			if err == nil {
				failures = 0
				roster, err = n.Enrol(ctx, invitation, deadline)
			} else if failures++; s.store != nil && failures == storeTries && bounded.Err() == nil {
				return transport.Refusal(fmt.Sprintf("rank %d cannot read the store: %v", s.Rank, err))
			}
			return err
		})
		return err
	})
	switch {
	case err == nil:
		defer node.Close()
		return node.Connect(ctx, roster)
	case isRefusal(err):
		return nil, err
	case ctx.Err() != nil:
		return nil, fmt.Errorf("rank %d gave up Join: %w", s.Rank, err)
	}
	return nil, fmt.Errorf("rank 0 did not reach Join within %v, or has another GAGGLE_JOB or GAGGLE_TOKEN: %w", s.Timeout, err)
}

// visit reaches the store, starts a node on the route to it, and returns the node if f succeeds.
func (s settings) visit(ctx context.Context, f func(store.Store, *transport.Node) error) (node *transport.Node, err error) {
	st := s.store
	if st == nil {
		client, err := store.Dial(ctx, s.master)
		if err != nil {
			return nil, err
		}
		defer func() { _ = client.Close() }()
		st = client
	}
	route, err := s.route(ctx, st)
	if err == nil {
		node, err = transport.Listen(s.Config, route)
	}
	if err != nil {
		return nil, transport.Refusal(fmt.Sprintf("rank %d cannot listen: %v", s.Rank, err))
	}
	if err := f(st, node); err != nil {
		node.Close()
		return nil, err
	}
	return node, nil
}

// route chooses this rank's address. The one from which it reached the store is known to work,
// whatever its host's name resolves to.
func (s settings) route(ctx context.Context, st store.Store) (transport.Route, error) {
	r := transport.Route{Self: netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	for {
		view, ok := st.(interface{ Unwrap() store.Store })
		if !ok {
			break
		}
		st = view.Unwrap()
	}
	if remote, ok := st.(interface {
		LocalAddr() net.Addr
		RemoteAddr() net.Addr
	}); ok && !s.oneHost {
		self, _ := netip.ParseAddrPort(remote.LocalAddr().String())
		far, _ := netip.ParseAddrPort(remote.RemoteAddr().String())
		if self.IsValid() {
			r.Self, r.Store = self.Addr(), far.Addr()
		}
		// On MASTER_ADDR's own host that may be loopback, and others then dial the store's address.
		r.Everywhere = s.store == nil && r.Self.IsLoopback()
	}
	if s.addr != "" && !s.oneHost {
		addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", s.addr)
		if err != nil {
			return r, err
		}
		r.Self = addrs[0].Unmap()
		r.Everywhere = !r.Self.IsLoopback() // it may be a forwarded address, which cannot be bound
	}
	return r, nil
}

func isRefusal(err error) bool { return errors.As(err, new(transport.Refusal)) }

// retry calls try until it succeeds or is refused, and at the deadline returns its last error.
func retry(ctx context.Context, deadline time.Time, try func(context.Context) error) error {
	bounded, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var last error
	err := poll.Until(bounded, func() (bool, error) {
		last = try(bounded)
		return last == nil || isRefusal(last), nil
	})
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return last
}
