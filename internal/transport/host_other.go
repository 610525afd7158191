//go:build !linux

package transport

import (
	"errors"
	"math/big"
	"net"
	"os"
	"runtime"
)

// Ranks on this system talk only over TCP.
const canShareMemory = false

func hostName() string {
	name, _ := os.Hostname() // without one, all ranks count as one host, which is only slower
	return name
}

// cpuAffinity returns a mask of all cores, as for [Endpoint.Cores].
func cpuAffinity() []byte {
	one := big.NewInt(1)
	cores := new(big.Int).Lsh(one, uint(runtime.NumCPU()))
	return cores.Sub(cores, one).Bytes()
}

func yieldThread() { runtime.Gosched() }

func sendSegment(*net.UnixConn, int) ([]byte, error)    { return nil, errors.ErrUnsupported }
func receiveSegment(*net.UnixConn, int) ([]byte, error) { return nil, errors.ErrUnsupported }
func unmapSegment([]byte) error                         { return nil }
