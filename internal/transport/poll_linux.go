package transport

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A poller sleeps on descriptors. They go into an epoll set, and the runtime watches the set,
// so a sleeping rank holds no thread and keeps no goroutine from running.
type poller struct {
	alarm
	fd     int
	file   *os.File
	raw    syscall.RawConn
	ready  func(uintptr) bool // made once, as a closure allocates
	events [1]unix.EpollEvent
}

func newPoller() (*poller, error) {
	p := new(poller)
	err := p.open()
	if err != nil {
		return nil, err
	}
	if p.fd, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, errors.Join(err, p.alarm.close())
	}
	blocking := unix.SetNonblock(p.fd, true) // or the runtime would not watch it
	p.file = os.NewFile(uintptr(p.fd), "epoll")
	p.raw, err = p.file.SyscallConn()
	if err := errors.Join(blocking, err, p.add(interest{fd: p.fds[0], read: true})); err != nil {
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

// sleep returns when an interest is ready, the alarm is woken, or the deadline passes.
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
	return p.reset()
}

func (p *poller) close() error { return errors.Join(p.file.Close(), p.alarm.close()) }
