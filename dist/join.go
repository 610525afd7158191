package dist

import (
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/gaggle-ml/gaggle/dist/store"
	"github.com/gaggle-ml/gaggle/internal/poll"
	"github.com/gaggle-ml/gaggle/internal/transport"
)

// maxStoreFailures is how many failed reads in a row, over about half a second, show that a caller's own store
// is broken.
const maxStoreFailures = 10

// Join meets the other ranks of the job, and returns once it is connected to all of them.
// With no launcher and a zero Config it returns a group of one. ctx governs only the joining.
func Join(ctx context.Context, c Config) (*Group, error) {
	s, err := c.resolve(os.Getenv)
	if err != nil {
		return nil, fmt.Errorf("dist: %w", err)
	}
	return s.join(ctx)
}

func (s settings) join(ctx context.Context) (*Group, error) {
	mesh, err := s.connect(ctx)
	if err != nil {
		return nil, fmt.Errorf("dist: %w", err)
	}
	return newGroup(mesh, s.algorithm), nil
}

// connect returns the mesh of the whole job. The store serves only to pass rank 0's invitation, which is its address,
// to the others. They do the rest through package transport.
func (s settings) connect(ctx context.Context) (*transport.Mesh, error) {
	if s.Size == 1 {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		return transport.Alone(s.Timeout), nil
	}

	key, err := s.invitationKey()
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(s.Timeout)
	if s.Rank == 0 {
		return s.connectAsRank0(ctx, key, deadline)
	}
	return s.connectToRank0(ctx, key, deadline)
}

// invitationKey returns the key in the store of rank 0's invitation. Jobs with different tokens have different keys.
// Anyone may read the store, so the token's hash is slow to compute, and cut short.
func (s settings) invitationKey() (string, error) {
	key := "gaggle/" + s.Job + "/invitation"
	if s.Token == "" {
		return key, nil
	}
	hash, err := pbkdf2.Key(sha256.New, s.Token, []byte(key), 100_000, sha256.Size)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s/%x", key, hash[:4]), nil
}

// connectAsRank0 serves the store if nobody else does, publishes the invitation, and waits for the other ranks.
func (s settings) connectAsRank0(ctx context.Context, key string, deadline time.Time) (*transport.Mesh, error) {
	if s.store == nil && !s.launcherServes {
		addr := s.storeAddr
		if _, port, err := net.SplitHostPort(addr); err == nil && !s.oneHost {
			addr = ":" + port // on every interface
		}
		server, err := store.Listen(addr)
		if err != nil {
			return nil, fmt.Errorf("rank 0 cannot serve the store: %w; set MASTER_PORT to a free port", err)
		}
		defer func() { _ = server.Close() }()
	}

	publish := func(tryCtx context.Context, st store.Store, node *transport.Node) error {
		invitation, err := node.Invitation()
		if err != nil {
			return err
		}
		err = st.Set(tryCtx, key, invitation)
		if err != nil && s.store != nil && tryCtx.Err() == nil {
			// A launcher's store may still be starting, but the caller's own should work at once.
			return transport.PermanentError(fmt.Sprint("rank 0 cannot write to the store: ", err))
		}
		return err
	}
	node, err := s.startNode(ctx, deadline, publish)
	if isPermanent(err) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("rank 0 cannot reach the store: %w", err)
	}
	defer node.Close()

	roster, err := node.CollectRoster(ctx, deadline, func(absent string) { s.explainWait(ctx, absent) })
	if err != nil {
		return nil, err
	}
	return node.Connect(ctx, roster)
}

// explainWait says which ranks are late, under a launcher that may never start them.
// Where nobody listens to the context, as in a user's own program, it goes to the standard logger.
func (s settings) explainWait(ctx context.Context, absent string) {
	if s.lateHint == "" {
		return
	}
	if !poll.HasNotice(ctx) {
		ctx = poll.WithNotice(ctx, func(text string) { log.Print("dist: ", text) })
	}
	poll.Noticef(ctx, "Waiting up to %v for %s of %d to join. %s", s.Timeout, absent, s.Size, s.lateHint)
}

// connectToRank0 is how every other rank joins. The store may not be up yet, or may hold an invitation from a
// job that has ended, so it tries until rank 0 answers.
func (s settings) connectToRank0(ctx context.Context, key string, deadline time.Time) (*transport.Mesh, error) {
	var roster []transport.Endpoint
	storeFailures := 0 // in a row
	requestRoster := func(tryCtx context.Context, st store.Store, node *transport.Node) error {
		invitation, err := st.Get(tryCtx, key)
		if err != nil {
			storeFailures++
			if s.store != nil && storeFailures == maxStoreFailures && tryCtx.Err() == nil {
				return transport.PermanentError(fmt.Sprintf("rank %d cannot read the store: %v", s.Rank, err))
			}
			return err
		}
		storeFailures = 0

		// Not tryCtx: rank 0's word on who is missing comes just after the deadline.
		roster, err = node.RequestRoster(ctx, invitation, deadline)
		return err
	}

	node, err := s.startNode(ctx, deadline, requestRoster)
	switch {
	case isPermanent(err):
		return nil, err
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("rank %d gave up Join: %w", s.Rank, err)
	case err != nil:
		return nil, fmt.Errorf("rank 0 did not reach Join within %v, or has another GAGGLE_JOB or GAGGLE_TOKEN: %w",
			s.Timeout, err)
	}
	defer node.Close()
	return node.Connect(ctx, roster)
}

// A meetFunc is one attempt to meet the other ranks, through a store and a node that is listening.
type meetFunc func(context.Context, store.Store, *transport.Node) error

// startNode returns a node with which meet has succeeded. It tries until the deadline or a permanent error.
func (s settings) startNode(ctx context.Context, deadline time.Time, meet meetFunc) (*transport.Node, error) {
	var node *transport.Node
	err := retry(ctx, deadline, func(ctx context.Context) (err error) {
		node, err = s.tryNode(ctx, meet)
		return err
	})
	return node, err
}

// tryNode reaches the store, starts a node on the route to it, and returns the node if meet succeeds.
func (s settings) tryNode(ctx context.Context, meet meetFunc) (*transport.Node, error) {
	st := s.store
	if st == nil {
		client, err := store.Dial(ctx, s.storeAddr)
		if err != nil {
			return nil, err
		}
		defer func() { _ = client.Close() }()
		st = client
	}

	node, err := s.listen(ctx, st)
	if err != nil {
		return nil, transport.PermanentError(fmt.Sprintf("rank %d cannot listen: %v", s.Rank, err))
	}
	if err := meet(ctx, st, node); err != nil {
		node.Close()
		return nil, err
	}
	return node, nil
}

func (s settings) listen(ctx context.Context, st store.Store) (*transport.Node, error) {
	route, err := s.route(ctx, st)
	if err != nil {
		return nil, err
	}
	return transport.Listen(s.Config, route)
}

// A networkStore is a store that is reached over a connection.
type networkStore interface {
	LocalAddr() net.Addr
	RemoteAddr() net.Addr
}

// route chooses this rank's address. Unless the caller gave one, it is the one from which the rank reached the store:
// that is known to work, whatever its host's name resolves to.
func (s settings) route(ctx context.Context, st store.Store) (transport.Route, error) {
	r := transport.Route{Self: netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	if s.oneHost {
		return r, nil
	}

	if conn, ok := unwrapStore(st).(networkStore); ok {
		local, _ := netip.ParseAddrPort(conn.LocalAddr().String()) // invalid for a Unix socket
		remote, _ := netip.ParseAddrPort(conn.RemoteAddr().String())
		if local.IsValid() {
			r.Self = local.Addr()
			r.Store = remote.Addr()
		}
		// On MASTER_ADDR's own host that may be loopback, and other hosts then dial the store's address instead.
		r.Everywhere = s.store == nil && r.Self.IsLoopback()
	}

	if s.addr != "" {
		addrs, err := net.DefaultResolver.LookupNetIP(ctx, "ip", s.addr)
		if err != nil {
			return r, err
		}
		r.Self = addrs[0].Unmap()
		r.Everywhere = !r.Self.IsLoopback() // it may be a forwarded address, which cannot be bound
	}
	return r, nil
}

// unwrapStore returns the store beneath any wrappers, such as [store.Prefix].
func unwrapStore(st store.Store) store.Store {
	for {
		wrapper, ok := st.(interface{ Unwrap() store.Store })
		if !ok {
			return st
		}
		st = wrapper.Unwrap()
	}
}

func isPermanent(err error) bool { return errors.As(err, new(transport.PermanentError)) }

// retry calls try until it succeeds or fails permanently. At the deadline it returns try's last error,
// and if ctx ends first, ctx's.
func retry(ctx context.Context, deadline time.Time, try func(context.Context) error) error {
	tryCtx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	var last error
	err := poll.Until(tryCtx, func() (bool, error) {
		last = try(tryCtx)
		return last == nil || isPermanent(last), nil
	})
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return last
}
