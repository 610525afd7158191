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

// detach returns a non-blocking copy of conn's descriptor that Go's runtime does not watch.
// Were it watched, everything that arrived would wake a thread for nothing.
func detach(conn net.Conn) (int, error) {
	raw, err := conn.(syscall.Conn).SyscallConn()
	if err != nil {
		return -1, err
	}

	var fd int
	var dupErr error
	err = raw.Control(func(original uintptr) {
		fd, dupErr = unix.FcntlInt(original, unix.F_DUPFD_CLOEXEC, 0)
	})
	if err != nil {
		return -1, err
	}
	return fd, dupErr
}

// tryRead reads from a non-blocking descriptor. It returns 0 and no error if there is nothing to read yet.
func tryRead(fd int, p []byte) (int, error) {
	n, err := unix.Read(fd, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return ignoreTemporary(n, err)
}

// tryWrite writes to a non-blocking descriptor. It returns 0 and no error if there is no room yet.
func tryWrite(fd int, p []byte) (int, error) { return ignoreTemporary(unix.Write(fd, p)) }

// ignoreTemporary takes a system call's results, and turns "try again" into a count of 0 with no error.
func ignoreTemporary(n int, err error) (int, error) {
	if err == unix.EAGAIN || err == unix.EINTR {
		err = nil
	}
	return max(n, 0), err
}

// closeSocket ends a connection even if a forked child, such as one of Python's, has a copy of its descriptor.
func closeSocket(fd int) error {
	_ = unix.Shutdown(fd, unix.SHUT_RDWR) // the peer may have gone
	return unix.Close(fd)
}

// A wakePipe lets any goroutine wake a poller, which always waits on the pipe's read end too.
// wake is safe to call even during or after close.
type wakePipe struct {
	readFD, writeFD int
	scratch         [16]byte // for drain

	mu     sync.Mutex // keeps wake from writing to a descriptor that has been closed, and perhaps reused
	closed bool
}

func (w *wakePipe) open() error {
	syscall.ForkLock.RLock() // so that no child inherits the pipe before it is marked close-on-exec
	defer syscall.ForkLock.RUnlock()

	var fds [2]int
	if err := unix.Pipe(fds[:]); err != nil {
		return err
	}
	w.readFD, w.writeFD = fds[0], fds[1]
	for _, fd := range fds {
		unix.CloseOnExec(fd)
		if err := unix.SetNonblock(fd, true); err != nil {
			return errors.Join(err, w.close())
		}
	}
	return nil
}

// wake ends the sleep in progress, or else the next.
func (w *wakePipe) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		_, _ = tryWrite(w.writeFD, []byte{0}) // a full pipe is readable already
	}
}

// drain consumes pending wake-ups.
func (w *wakePipe) drain() error {
	_, err := tryRead(w.readFD, w.scratch[:])
	return err
}

func (w *wakePipe) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	return errors.Join(unix.Close(w.readFD), unix.Close(w.writeFD))
}
