//go:build unix && !linux

package transport

import (
	"time"

	"golang.org/x/sys/unix"
)

// A poller sleeps on descriptors.
type poller struct {
	alarm
	set []unix.PollFd
}

func newPoller() (*poller, error) {
	p := new(poller)
	if err := p.open(); err != nil {
		return nil, err
	}
	return p, nil
}

// sleep returns when an interest is ready, the alarm is woken, or the deadline passes.
func (p *poller) sleep(interests []interest, deadline time.Time) error {
	p.set = append(p.set[:0], unix.PollFd{Fd: int32(p.fds[0]), Events: unix.POLLIN})
	for _, in := range interests {
		entry := unix.PollFd{Fd: int32(in.fd)}
		if in.read {
			entry.Events |= unix.POLLIN
		}
		if in.write {
			entry.Events |= unix.POLLOUT
		}
		p.set = append(p.set, entry)
	}
	wait := min(max(time.Until(deadline), 0), time.Hour)
	if _, err := tried(unix.Poll(p.set, int(wait.Milliseconds())+1)); err != nil {
		return err
	}
	return p.reset()
}
