//go:build !unix

package transport

import (
	"errors"
	"fmt"
	"net"
	"runtime"
	"time"
)

// This system has only groups of one: newPoller fails, so nothing else here is reached.

type poller struct{}

func newPoller() (*poller, error) {
	return nil, fmt.Errorf("groups of several ranks on %s: %w", runtime.GOOS, errors.ErrUnsupported)
}

func (*poller) sleep([]interest, time.Time) error { return errors.ErrUnsupported }
func (*poller) wake()                             {}
func (*poller) close() error                      { return nil }

func detach(net.Conn) (int, error)      { return -1, errors.ErrUnsupported }
func tryRead(int, []byte) (int, error)  { return 0, errors.ErrUnsupported }
func tryWrite(int, []byte) (int, error) { return 0, errors.ErrUnsupported }
func closeSocket(int) error             { return errors.ErrUnsupported }
