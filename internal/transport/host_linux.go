package transport

import (
	"errors"
	"fmt"
	"math/big"
	"net"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const canShareMemory = true

// hostName tells apart machines, and network namespaces within one. What cannot be read is left out.
func hostName() string {
	name, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, _ := os.Readlink("/proc/self/ns/net")
	return name + " " + strings.TrimSpace(string(boot)) + " " + network
}

// cpuAffinity returns the cores that this process may run on, as for [Endpoint.Cores].
func cpuAffinity() []byte {
	var set unix.CPUSet
	_ = unix.SchedGetaffinity(0, &set) // with no cores known, a rank yields instead of spinning
	mask := new(big.Int)
	for core, left := 0, set.Count(); left > 0; core++ {
		if set.IsSet(core) {
			mask.SetBit(mask, core, 1)
			left--
		}
	}
	return mask.Bytes()
}

// yieldThread offers this thread's core to any other thread that is ready to run.
func yieldThread() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// sendSegment makes shared memory, and passes its descriptor over conn with one byte. The memory has no name,
// so it needs no room in /dev/shm and goes with its last user. If none can be made or passed, it sends
// the byte alone, and both ends get a nil segment.
func sendSegment(conn *net.UnixConn, size int) ([]byte, error) {
	var rights []byte
	segment, fd, err := createSegment(size)
	if err == nil {
		defer func() { _ = unix.Close(fd) }()
		rights = unix.UnixRights(fd)
	}

	_, _, err = conn.WriteMsgUnix([]byte{0}, rights, nil)
	if errors.Is(err, unix.ETOOMANYREFS) { // too many descriptors are in flight on this host
		_, err = conn.Write([]byte{0})
		return nil, errors.Join(err, unmapSegment(segment))
	}
	return segment, err
}

// createSegment returns zeroed shared memory, and a descriptor by which another process can map it.
func createSegment(size int) (segment []byte, fd int, err error) {
	fd, err = unix.MemfdCreate("gaggle", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, -1, err
	}
	if err := unix.Ftruncate(fd, int64(size)); err != nil {
		return nil, -1, errors.Join(err, unix.Close(fd))
	}
	segment, err = mapSegment(fd, size)
	if err != nil {
		return nil, -1, errors.Join(err, unix.Close(fd))
	}
	return segment, fd, nil
}

// receiveSegment maps the memory that sendSegment passed, or returns nil if it passed none.
func receiveSegment(conn *net.UnixConn, size int) ([]byte, error) {
	rights := make([]byte, unix.CmsgSpace(4)) // room for one descriptor
	_, n, flags, _, err := conn.ReadMsgUnix(make([]byte, 1), rights)
	switch {
	case err != nil:
		return nil, err
	case flags&unix.MSG_CTRUNC != 0: // the kernel dropped the descriptor, since this process may open no more
		return nil, unix.EMFILE
	case n == 0:
		return nil, nil
	}

	header, data, _, err := unix.ParseOneSocketControlMessage(rights[:n])
	if err != nil {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&unix.SocketControlMessage{Header: header, Data: data})
	for _, fd := range fds {
		defer func() { _ = unix.Close(fd) }()
	}

	var stat unix.Stat_t
	if err != nil || len(fds) != 1 || unix.Fstat(fds[0], &stat) != nil || stat.Size != int64(size) {
		return nil, fmt.Errorf("expected %d bytes of shared memory, found %d", size, stat.Size)
	}
	return mapSegment(fds[0], size)
}

func mapSegment(fd, size int) ([]byte, error) {
	return unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

// unmapSegment does nothing to a nil segment.
func unmapSegment(segment []byte) error {
	if segment == nil {
		return nil
	}
	return unix.Munmap(segment)
}
