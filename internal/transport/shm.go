package transport

import (
	"errors"
	"slices"
	"sync/atomic"
	"unsafe"
)

// Two ranks on one host map one segment of memory, which has a half for each direction:
//
//	| ring | bulk buffers | staging buffers |
//
// The ring is a lock-free queue of packets, with one sender and one receiver. A packet is what one call of send moves.
// It takes the next slot, which is one cache line. A short packet lies in the slot itself, and so costs one cache miss;
// a longer one lies in a bulk buffer, to which the slot points. The sender writes the bytes and then publishes them by
// storing the slot's header, which holds the packet's sequence number. The receiver polls the next slot for the number
// that it expects, uses the bytes in place, and then advances ring.released. That frees both slot and buffer.
//
// The staging buffers are no part of the link. They carry point-to-point messages, for the control connection,
// and take no memory until they are used.

const (
	cacheLine      = 64
	ringSlots      = 16
	bulkBuffers    = 2
	stagingBuffers = 4
	// ringSpace is the room for a ring. It keeps the buffers that follow on pages of their own.
	ringSpace = 4096
)

// A slot's header is sequence<<sequenceShift | location<<locationShift | length. The sequence number counts from 1 and
// wraps at 32 bits. The location is 0 for bytes in the slot, and i+1 for bulk buffer i.
const (
	sequenceShift = 32
	locationShift = 28
	locationMask  = 1<<(sequenceShift-locationShift) - 1
	lengthMask    = 1<<locationShift - 1
)

var errPacketLength = errors.New("it sent a message of the wrong length")

// A slot announces one packet, and holds it too if it is short.
type slot struct {
	header atomic.Uint64
	inline [cacheLine - 8]byte
}

// A ring is the shared state of one direction. Its last two fields are two cache lines apart,
// because processors fetch lines in pairs.
type ring struct {
	slots    [ringSlots]slot
	released atomic.Uint64 // how many packets the receiver has finished with
	_        [2*cacheLine - 8]byte
	asleep   atomic.Uint32 // set while the receiver wants its doorbell rung
}

// A direction is one half of a segment.
type direction struct {
	*ring
	bulk    [bulkBuffers][]byte
	staging [][]byte
}

// A shmLink is a link through memory that two ranks share. Beside it runs a socket, the doorbell: a byte written
// to it wakes a sleeping rank, and its closing tells that rank of the other's exit.
type shmLink struct {
	in, out     direction
	segment     []byte
	doorbell    int
	doorbellErr error // set once the peer has closed the doorbell; returned by calls that can move nothing

	sent, received uint64              // in packets
	releasedCache  uint64              // out.released when last read; reading it is a cache miss
	lastInBulk     [bulkBuffers]uint64 // the number of the last packet in each bulk buffer of out
	lastSent       []byte              // the last packet sent, where a reply to it will be
	peeked         []byte
	scratch        [64]byte // for reads and writes of the doorbell
}

// segmentSize returns the size of a segment whose buffers hold chunk bytes each.
func segmentSize(chunk int) int { return 2 * (ringSpace + (bulkBuffers+stagingBuffers)*chunk) }

// newShmLink returns end 0 or end 1 of a zeroed segment.
func newShmLink(segment []byte, end, doorbell int) *shmLink {
	half := len(segment) / 2
	directions := [2]direction{newDirection(segment[:half]), newDirection(segment[half:])}
	return &shmLink{in: directions[end], out: directions[1-end], segment: segment, doorbell: doorbell}
}

func newDirection(memory []byte) direction {
	chunk := (len(memory) - ringSpace) / (bulkBuffers + stagingBuffers)
	buffers := slices.Collect(slices.Chunk(memory[ringSpace:], chunk))
	return direction{
		ring:    (*ring)(unsafe.Pointer(&memory[0])),
		bulk:    [bulkBuffers][]byte(buffers[:bulkBuffers]),
		staging: buffers[bulkBuffers:],
	}
}

func (l *shmLink) chunk() int { return len(l.out.bulk[0]) }

// isReleased reports whether the peer has released packet number n, counting from 1.
func (l *shmLink) isReleased(n uint64) bool {
	if l.releasedCache < n {
		l.releasedCache = l.out.released.Load()
	}
	return l.releasedCache >= n
}

func (l *shmLink) send(p []byte) (int, error) {
	if l.sent >= ringSlots && !l.isReleased(l.sent+1-ringSlots) {
		return 0, l.doorbellErr // the ring is full
	}
	s := &l.out.slots[l.sent%ringSlots]

	space, location := s.inline[:], 0
	if len(p) > len(space) {
		// Take the first free bulk buffer, which is the likeliest to be in cache.
		i := 0
		for !l.isReleased(l.lastInBulk[i]) {
			i++
			if i == bulkBuffers {
				return 0, l.doorbellErr
			}
		}
		l.lastInBulk[i] = l.sent + 1
		space, location = l.out.bulk[i], i+1
	}
	n := copy(space, p)
	l.lastSent = space[:n]

	l.sent++
	raceSync()
	s.header.Store(l.sent<<sequenceShift | uint64(location)<<locationShift | uint64(n))
	l.wakePeer()
	return n, nil
}

// peek returns the whole of the next packet, or nil if it has not been published.
func (l *shmLink) peek(int) ([]byte, error) {
	s := &l.in.slots[l.received%ringSlots]
	header := s.header.Load()
	if uint32(header>>sequenceShift) != uint32(l.received+1) {
		return nil, l.doorbellErr
	}
	raceSync()

	location := int(header >> locationShift & locationMask)
	n := int(header & lengthMask)
	space := s.inline[:]
	if 0 < location && location <= bulkBuffers {
		space = l.in.bulk[location-1]
	}
	if location > bulkBuffers || n == 0 || n > len(space) {
		return nil, errPacketLength
	}
	l.peeked = space[:n]
	return l.peeked, nil
}

func (l *shmLink) release() {
	l.received++
	l.in.released.Store(l.received)
	l.wakePeer()
}

func (l *shmLink) recv(p []byte) (int, error) {
	packet, err := l.peek(len(p))
	if packet == nil {
		return 0, err
	}
	if len(packet) > len(p) {
		return 0, errPacketLength
	}
	copy(p, packet)
	l.release()
	return len(packet), nil
}

// reply overwrites the peeked packet. Its release then tells the sender that the reply is there.
func (l *shmLink) reply(p []byte) (int, error) {
	copy(l.peeked, p)
	l.release()
	return len(p), nil
}

func (l *shmLink) recvReply(p []byte) (int, error) {
	if !l.isReleased(l.sent) {
		return 0, l.doorbellErr
	}
	return copy(p, l.lastSent), nil
}

// wakePeer rings the doorbell if the peer sleeps. It follows every store that the peer may be waiting for.
// No wake-up is lost: the peer sets its flag before it looks at the ring for the last time, so either it sees
// that store, or this rank sees the flag.
func (l *shmLink) wakePeer() {
	if l.out.asleep.Load() != 0 && l.out.asleep.Swap(0) != 0 {
		// A full socket is readable already, and finishSleep notices a closed one.
		_, _ = tryWrite(l.doorbell, l.scratch[:1])
	}
}

func (l *shmLink) prepareSleep(bool) interest {
	l.in.asleep.Store(1)
	return interest{fd: l.doorbell, read: true}
}

func (l *shmLink) finishSleep() {
	l.in.asleep.Store(0)
	if _, err := tryRead(l.doorbell, l.scratch[:]); err != nil {
		l.doorbellErr = err
	}
}

func (l *shmLink) close() error { return errors.Join(unmapSegment(l.segment), closeSocket(l.doorbell)) }
