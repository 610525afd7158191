//go:build unix

package transport

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// detach returns a non-blocking copy of conn's descriptor that the runtime does not watch.
// Were it watched, every message would wake a thread for nothing.
func detach(conn net.Conn) (fd int, err error) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return -1, err
	}
	if err := raw.Control(func(s uintptr) { fd, err = unix.FcntlInt(s, unix.F_DUPFD_CLOEXEC, 0) }); err != nil {
		return -1, err
	}
	return fd, err
}

func tryRead(fd int, p []byte) (int, error) {
	n, err := unix.Read(fd, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return tried(n, err)
}

func tryWrite(fd int, p []byte) (int, error) { return tried(unix.Write(fd, p)) }

func tried(n int, err error) (int, error) {
	if err == unix.EAGAIN || err == unix.EINTR {
		err = nil
	}
	return max(n, 0), err
}

func closeFD(fd int) error { return unix.Close(fd) }

// closeSocket ends a connection even if a forked child, such as one of Python's, has a copy of its descriptor.
func closeSocket(fd int) error {
	_ = unix.Shutdown(fd, unix.SHUT_RDWR) // the peer may have gone
	return closeFD(fd)
}

// An alarm is a pipe that any goroutine can make readable, even while it is being closed.
type alarm struct {
	mu     sync.Mutex
	closed bool
	fds    [2]int
	scrap  [16]byte
}

func (a *alarm) open() error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := unix.Pipe(a.fds[:]); err != nil {
		return err
	}
	for _, fd := range a.fds {
		unix.CloseOnExec(fd)
		if err := unix.SetNonblock(fd, true); err != nil {
			return errors.Join(err, a.close())
		}
	}
	return nil
}

// wake ends the sleep in progress, or else the next.
func (a *alarm) wake() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		_, _ = tryWrite(a.fds[1], []byte{0}) // a full pipe is readable already
	}
}

func (a *alarm) reset() error {
	_, err := tryRead(a.fds[0], a.scrap[:])
	return err
}

func (a *alarm) close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	return errors.Join(closeFD(a.fds[0]), closeFD(a.fds[1]))
}
