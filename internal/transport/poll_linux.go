package transport

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A poller sleeps on descriptors. They go into an epoll set, and Go's runtime watches the set's own descriptor,
// so a sleeping rank holds no thread and keeps no goroutine from running.
type poller struct {
	wakePipe
	fd     int                // of the epoll set
	file   *os.File           // fd, as the runtime knows it
	raw    syscall.RawConn    // of file
	ready  func(uintptr) bool // reports whether the set has an event; made once, as a closure allocates
	events [1]unix.EpollEvent // scratch for system calls
}

func newPoller() (*poller, error) {
	p := new(poller)
	if err := p.open(); err != nil {
		return nil, err
	}
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, errors.Join(err, p.wakePipe.close())
	}
	if err := unix.SetNonblock(fd, true); err != nil { // the runtime watches only non-blocking descriptors
		return nil, errors.Join(err, unix.Close(fd), p.wakePipe.close())
	}

	p.fd = fd
	p.file = os.NewFile(uintptr(fd), "epoll")
	p.raw, err = p.file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	if err := p.add(interest{fd: p.readFD, read: true}); err != nil {
		return nil, errors.Join(err, p.close())
	}
	p.ready = func(uintptr) bool {
		n, _ := unix.EpollWait(p.fd, p.events[:], 0)
		return n != 0
	}
	return p, nil
}

func (p *poller) add(in interest) error {
	p.events[0] = unix.EpollEvent{}
	if in.read {
		p.events[0].Events |= unix.EPOLLIN
	}
	if in.write {
		p.events[0].Events |= unix.EPOLLOUT
	}
	return unix.EpollCtl(p.fd, unix.EPOLL_CTL_ADD, in.fd, &p.events[0])
}

// sleep returns when an interest is ready, wake is called, or the deadline passes.
func (p *poller) sleep(interests []interest, deadline time.Time) error {
	for _, in := range interests {
		if err := p.add(in); err != nil {
			return err
		}
	}

	if err := p.file.SetReadDeadline(deadline); err != nil {
		return err
	}
	if err := p.raw.Read(p.ready); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}

	for _, in := range interests {
		if err := unix.EpollCtl(p.fd, unix.EPOLL_CTL_DEL, in.fd, nil); err != nil {
			return err
		}
	}
	return p.drain()
}

func (p *poller) close() error { return errors.Join(p.file.Close(), p.wakePipe.close()) }
