package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"sync"
)

// TCP is a client of a [Server], or of PyTorch's TCPStore, such as the one in torchrun's agent.
type TCP struct {
	local, remote net.Addr
	closed        context.Context // ends at Close, and with it the calls in progress
	close         context.CancelFunc

	mu sync.Mutex
	// A wait occupies its connection, so calls that overlap each take their own.
	idle []net.Conn
}

// keyPrefix is what PyTorch's client puts before each key, so this one must too.
const keyPrefix = "/"

// Dial connects to the store at addr, which is as for [Listen]. It tries once.
func Dial(ctx context.Context, addr string) (*TCP, error) {
	conn, err := connect(ctx, addr)
	if err != nil {
		return nil, fmt.Errorf("store at %s: %w", addr, err)
	}
	t := &TCP{local: conn.LocalAddr(), remote: conn.RemoteAddr(), idle: []net.Conn{conn}}
	t.closed, t.close = context.WithCancel(context.Background())
	return t, nil
}

// LocalAddr returns the address from which t reached the store.
func (t *TCP) LocalAddr() net.Addr { return t.local }

// RemoteAddr returns the address of the store.
func (t *TCP) RemoteAddr() net.Addr { return t.remote }

// Set gives key a value of at most 8 MiB, and returns once the store has it.
func (t *TCP) Set(ctx context.Context, key string, value []byte) error {
	return t.call(ctx, "set", key, len(value), func(conn net.Conn) error {
		request := appendBlob([]byte{opSet}, keyPrefix+key)
		request = appendBlob(request, value)
		return sendAndPing(conn, request)
	})
}

// Get waits until key has a value, and returns it.
func (t *TCP) Get(ctx context.Context, key string) (value []byte, err error) {
	err = t.call(ctx, "get", key, 0, func(conn net.Conn) error {
		if err := waitFor(conn, keyPrefix+key); err != nil {
			return err
		}
		d := send(conn, appendBlob([]byte{opGet}, keyPrefix+key))
		value = d.blob(maxValue)
		return d.err
	})
	return value, err
}

// waitFor returns once the store has a key.
func waitFor(conn net.Conn, key string) error {
	request := appendInt([]byte{opWait}, 1) // the number of keys
	d := send(conn, appendBlob(request, key))
	reply := d.fixed(1)
	if d.err != nil {
		return d.err
	}
	if reply != replyReady {
		return fmt.Errorf("expected reply %d to a wait, found %d", replyReady, reply)
	}
	return nil
}

// Close ends the calls in progress and disconnects.
func (t *TCP) Close() error {
	t.close()
	t.mu.Lock()
	defer t.mu.Unlock()
	var err error
	for _, conn := range t.idle {
		err = errors.Join(err, conn.Close())
	}
	t.idle = nil
	return err
}

// call checks the sizes of a key and its value, and runs talk on a connection that it has to itself.
// The verb and the key go in any error.
func (t *TCP) call(ctx context.Context, verb, key string, size int, talk func(net.Conn) error) error {
	if len(key) >= maxKey || size > maxValue {
		return fmt.Errorf("store: expected a key under %d bytes and a value of at most %d, found %d and %d",
			maxKey, maxValue, len(key), size)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := context.AfterFunc(t.closed, func() { cancel(net.ErrClosed) })
	defer stop()

	conn, err := t.acquire(ctx)
	if err == nil {
		err = exchange(ctx, conn, talk)
	}
	if err != nil {
		return fmt.Errorf("store at %v: %s %q: %w", t.remote, verb, key, err)
	}
	return t.release(conn)
}

// release keeps a connection for another call, unless t has been closed.
func (t *TCP) release(conn net.Conn) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed.Err() != nil {
		return conn.Close()
	}
	t.idle = append(t.idle, conn)
	return nil
}

// acquire returns an idle connection, or else a new one.
func (t *TCP) acquire(ctx context.Context) (net.Conn, error) {
	if t.closed.Err() != nil {
		return nil, net.ErrClosed
	}
	t.mu.Lock()
	if n := len(t.idle); n > 0 {
		conn := t.idle[n-1]
		t.idle = t.idle[:n-1]
		t.mu.Unlock()
		return conn, nil
	}
	t.mu.Unlock()
	return connect(ctx, t.remote.String())
}

// network returns the kind of an address, for package net.
func network(addr string) string {
	if strings.HasPrefix(addr, "@") || filepath.IsAbs(addr) {
		return "unix"
	}
	return "tcp"
}

// connect opens a connection, and checks that the server speaks the protocol.
func connect(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network(addr), addr)
	if err != nil {
		return nil, err
	}
	validate := binary.LittleEndian.AppendUint32([]byte{opValidate}, magic)
	err = exchange(ctx, conn, func(conn net.Conn) error { return sendAndPing(conn, validate) })
	if err != nil {
		return nil, err
	}
	return conn, nil
}

// exchange runs talk, and interrupts it if ctx ends. On failure it closes conn, whose replies are then out of step.
func exchange(ctx context.Context, conn net.Conn, talk func(net.Conn) error) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err := talk(conn)
	if !stop() {
		return context.Cause(ctx)
	}
	if err != nil {
		_ = conn.Close()
	}
	return err
}

// send writes a request, and returns a decoder for its reply, which holds any error.
func send(conn net.Conn, request []byte) *decoder {
	_, err := conn.Write(request)
	return &decoder{r: conn, err: err}
}

// sendAndPing sends a request that has no reply, and then a ping, whose echo shows that the request was carried out.
func sendAndPing(conn net.Conn, request []byte) error {
	const nonce = 0x67616767
	request = append(request, opPing)
	request = binary.LittleEndian.AppendUint32(request, nonce)
	d := send(conn, request)
	if echo := d.fixed(4); d.err == nil && echo != nonce {
		return errors.New("the server does not speak the TCPStore protocol")
	}
	return d.err
}
