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

const canShare = true

// hostName tells apart machines, and network namespaces within one. What cannot be read is left out.
func hostName() string {
	name, _ := os.Hostname()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, _ := os.Readlink("/proc/self/ns/net")
	return name + " " + strings.TrimSpace(string(boot)) + " " + network
}

func allowedCores() []byte {
	var set unix.CPUSet
	_ = unix.SchedGetaffinity(0, &set) // with no cores known, a rank yields instead of spinning
	cores := new(big.Int)
	for core, left := 0, set.Count(); left > 0; core++ {
		if set.IsSet(core) {
			cores.SetBit(cores, core, 1)
			left--
		}
	}
	return cores.Bytes()
}

func yieldThread() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// offerSegment makes shared memory and passes it over conn. The memory has no name, so it needs
// no room in /dev/shm and goes with its last user. If there is none to be had, both ends get nil.
func offerSegment(conn *net.UnixConn, size int) ([]byte, error) {
	var segment, rights []byte
	if fd, err := unix.MemfdCreate("gaggle", unix.MFD_CLOEXEC); err == nil {
		defer func() { _ = closeFD(fd) }()
		if unix.Ftruncate(fd, int64(size)) == nil {
			if segment, err = mapSegment(fd, size); err == nil {
				rights = unix.UnixRights(fd)
			}
		}
	}
	_, _, err := conn.WriteMsgUnix([]byte{0}, rights, nil)
	if errors.Is(err, unix.ETOOMANYREFS) { // too many descriptors are in flight on this host
		_, err = conn.Write([]byte{0})
		return nil, errors.Join(err, unmapSegment(segment))
	}
	return segment, err
}

func acceptSegment(conn *net.UnixConn, size int) ([]byte, error) {
	rights := make([]byte, unix.CmsgSpace(4))
	_, n, flags, _, err := conn.ReadMsgUnix(make([]byte, 1), rights)
	if err == nil && flags&unix.MSG_CTRUNC != 0 {
		err = unix.EMFILE
	}
	if err != nil || n == 0 {
		return nil, err
	}
	header, data, _, err := unix.ParseOneSocketControlMessage(rights[:n])
	if err != nil {
		return nil, err
	}
	fds, err := unix.ParseUnixRights(&unix.SocketControlMessage{Header: header, Data: data})
	for _, fd := range fds {
		defer func() { _ = closeFD(fd) }()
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

func unmapSegment(segment []byte) error {
	if segment == nil {
		return nil
	}
	return unix.Munmap(segment)
}
