//go:build unix && !linux

package transport

import (
	"time"

	"golang.org/x/sys/unix"
)

// A poller sleeps on descriptors, with poll(2).
type poller struct {
	wakePipe
	set []unix.PollFd // kept between sleeps, so that they do not allocate
}

func newPoller() (*poller, error) {
	p := new(poller)
	if err := p.open(); err != nil {
		return nil, err
	}
	return p, nil
}

// sleep returns when an interest is ready, wake is called, or the deadline passes.
func (p *poller) sleep(interests []interest, deadline time.Time) error {
	p.set = append(p.set[:0], unix.PollFd{Fd: int32(p.readFD), Events: unix.POLLIN})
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
	milliseconds := int(wait.Milliseconds()) + 1 // rounded up
	if _, err := ignoreTemporary(unix.Poll(p.set, milliseconds)); err != nil {
		return err
	}
	return p.drain()
}
