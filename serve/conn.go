package serve

import (
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// A lazyListener wraps its TCP connections in [lazyConn].
type lazyListener struct{ net.Listener }

func (l lazyListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if tcp, ok := c.(*net.TCPConn); ok {
		return newLazyConn(tcp), err
	}
	return c, err
}

// A lazyConn puts off work that net/http asks for on each request, and that a quick request never needs:
// moving the connection's timers, and a read that only watches for the client to leave.
type lazyConn struct {
	net.Conn    // not the TCPConn, whose ReadFrom would go round the deadlines
	closeWrite  func() error
	read, write deadline
}

func newLazyConn(tcp *net.TCPConn) *lazyConn {
	c := &lazyConn{Conn: tcp, closeWrite: tcp.CloseWrite}
	c.read.set, c.write.set = tcp.SetReadDeadline, tcp.SetWriteDeadline
	c.read.moved.L, c.write.moved.L = &c.read.mu, &c.write.mu
	return c
}

// CloseWrite lets net/http end a connection without resetting its last reply.
func (c *lazyConn) CloseWrite() error { return c.closeWrite() }

func (c *lazyConn) SetReadDeadline(t time.Time) error  { return c.read.move(t) }
func (c *lazyConn) SetWriteDeadline(t time.Time) error { return c.write.move(t) }
func (c *lazyConn) SetDeadline(t time.Time) error {
	return errors.Join(c.read.move(t), c.write.move(t))
}

func (c *lazyConn) Read(p []byte) (n int, err error) {
	// To watch a client, net/http clears the deadline and reads one byte. It ends that read with a deadline in the past.
	if len(p) == 1 && c.read.expiresInPause() {
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: os.ErrDeadlineExceeded}
	}
	err = c.read.bound(func() (err error) { n, err = c.Conn.Read(p); return err })
	return n, err
}

func (c *lazyConn) Write(p []byte) (n int, err error) {
	err = c.write.bound(func() error { more, err := c.Conn.Write(p[n:]); n += more; return err })
	return n, err
}

// A deadline bounds the reads or the writes. The connection's own is brought forward only for a call, and is put back
// only once it has ended a call too soon.
type deadline struct {
	set func(time.Time) error // the connection's own

	mu            sync.Mutex
	wanted, armed time.Time
	calls         int
	cleared       bool      // since the last call or pause
	ticking       bool      // a timer will end any pause
	moved         sync.Cond // ends a pause
}

func (d *deadline) move(t time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.wanted, d.cleared = t, t.IsZero()
	d.moved.Broadcast()
	return d.tighten()
}

func (d *deadline) tighten() error {
	if d.calls == 0 || d.wanted.IsZero() || !d.armed.IsZero() && !d.wanted.Before(d.armed) {
		return nil
	}
	return d.arm()
}

func (d *deadline) arm() error {
	d.armed = d.wanted
	return d.set(d.armed)
}

func (d *deadline) expired() bool { return !d.wanted.IsZero() && time.Until(d.wanted) <= 0 }

// bound makes a call, and repeats it if a deadline that is no longer wanted ends it.
func (d *deadline) bound(call func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.calls, d.cleared = d.calls+1, false
	err := d.tighten()
	for err == nil {
		d.mu.Unlock()
		err = call()
		d.mu.Lock()
		if !errors.Is(err, os.ErrDeadlineExceeded) || d.expired() {
			break
		}
		err = d.arm()
	}
	d.calls--
	return err
}

// longestPause is how late a client may be found to have left.
const longestPause = 10 * time.Millisecond

// expiresInPause waits briefly for a deadline that has just been cleared to move, and reports whether it has expired.
func (d *deadline) expiresInPause() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cleared {
		if d.cleared = false; !d.ticking {
			d.ticking = true
			time.AfterFunc(longestPause, d.tick)
		}
		d.moved.Wait()
	}
	return d.expired()
}

func (d *deadline) tick() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.ticking = false
	d.moved.Broadcast()
}
