package transport

import (
	"errors"
	"slices"
	"sync/atomic"
	"unsafe"
)

const (
	cacheLine = 64
	ringCells = 16
	ringBulks = 2
	trays     = 4 // buffers for point-to-point messages, which take no memory until they are used
	// ringSpace keeps the buffers that follow a ring on pages of their own.
	ringSpace = 4096
)

var errOutOfStep = errors.New("it sent a message of the wrong length")

// A cell announces one message. A short one lies in the cell too, and so costs one cache miss.
type cell struct {
	// stamp is the message's number<<32 | place<<28 | length. Place 0 is inline, and i+1 is bulk i.
	stamp  atomic.Uint64
	inline [cacheLine - 8]byte
}

// A ring is the shared state of one direction. Its counters have two cache lines each,
// because processors fetch lines in pairs.
type ring struct {
	cells    [ringCells]cell
	released atomic.Uint64 // messages that the receiver has finished with
	_        [2*cacheLine - 8]byte
	asleep   atomic.Uint32 // set while the receiver wants the bell rung
}

// A lane is one direction of a segment.
type lane struct {
	*ring
	bulk  [ringBulks][]byte
	trays [][]byte
}

// A shmLink is a link through memory that two ranks share. Beside it runs a socket, the bell,
// which wakes a sleeping rank and tells of the other's death.
type shmLink struct {
	in, out lane
	segment []byte
	bell    int
	ended   error // set once the bell is closed

	sent, received uint64
	freed          uint64            // out.released when last read; reading it is a cache miss
	bulkUser       [ringBulks]uint64 // the last message in each buffer of out
	lent, peeked   []byte
	scrap          [64]byte
}

func segmentSize(chunk int) int { return 2 * (ringSpace + (ringBulks+trays)*chunk) }

// newShmLink returns end 0 or end 1 of a zeroed segment.
func newShmLink(segment []byte, end, bell int) *shmLink {
	half := len(segment) / 2
	chunk := (half - ringSpace) / (ringBulks + trays)
	var lanes [2]lane
	for i := range lanes {
		lanes[i].ring = (*ring)(unsafe.Pointer(&segment[i*half]))
		buffers := slices.Collect(slices.Chunk(segment[i*half+ringSpace:(i+1)*half], chunk))
		lanes[i].trays = buffers[copy(lanes[i].bulk[:], buffers):]
	}
	return &shmLink{in: lanes[end], out: lanes[1-end], segment: segment, bell: bell}
}

func (l *shmLink) chunk() int { return len(l.out.bulk[0]) }

// isFree reports whether the peer has released message number n, counting from 1.
func (l *shmLink) isFree(n uint64) bool {
	if l.freed < n {
		l.freed = l.out.released.Load()
	}
	return l.freed >= n
}

func (l *shmLink) send(p []byte) (int, error) {
	if l.sent >= ringCells && !l.isFree(l.sent+1-ringCells) {
		return 0, l.ended
	}
	c := &l.out.cells[l.sent%ringCells]
	space, place := c.inline[:], 0
	if len(p) > len(space) {
		// The first free buffer is the likeliest to be in cache.
		for !l.isFree(l.bulkUser[place]) {
			if place++; place == ringBulks {
				return 0, l.ended
			}
		}
		space, l.bulkUser[place] = l.out.bulk[place], l.sent+1
		place++
	}
	n := copy(space, p)
	l.lent = space[:n]
	l.sent++
	raceSync()
	c.stamp.Store(l.sent<<32 | uint64(place)<<28 | uint64(n))
	l.ringBell()
	return n, nil
}

func (l *shmLink) peek(int) ([]byte, error) {
	c := &l.in.cells[l.received%ringCells]
	stamp := c.stamp.Load()
	if uint32(stamp>>32) != uint32(l.received+1) {
		return nil, l.ended
	}
	raceSync()
	space, place, n := c.inline[:], int(stamp>>28&15), int(stamp&(1<<28-1))
	if 0 < place && place <= ringBulks {
		space = l.in.bulk[place-1]
	}
	if place > ringBulks || n == 0 || n > len(space) {
		return nil, errOutOfStep
	}
	l.peeked = space[:n]
	return l.peeked, nil
}

func (l *shmLink) release() {
	l.received++
	l.in.released.Store(l.received)
	l.ringBell()
}

func (l *shmLink) recv(p []byte) (int, error) {
	message, err := l.peek(len(p))
	if message == nil {
		return 0, err
	}
	if len(message) > len(p) {
		return 0, errOutOfStep
	}
	copy(p, message)
	l.release()
	return len(message), nil
}

func (l *shmLink) reply(p []byte) (int, error) {
	copy(l.peeked, p)
	l.release()
	return len(p), nil
}

func (l *shmLink) reclaim(p []byte) (int, error) {
	if !l.isFree(l.sent) {
		return 0, l.ended
	}
	return copy(p, l.lent), nil
}

// ringBell follows every store that the peer may be waiting for. The peer sets its flag before
// it looks for the last time, so one of the two sees the other's store.
func (l *shmLink) ringBell() {
	if l.out.asleep.Load() != 0 && l.out.asleep.Swap(0) != 0 {
		_, _ = tryWrite(l.bell, l.scrap[:1]) // a full bell is ringing already, and rouse notices a closed one
	}
}

func (l *shmLink) doze(bool) interest {
	l.in.asleep.Store(1)
	return interest{fd: l.bell, read: true}
}

func (l *shmLink) rouse() {
	l.in.asleep.Store(0)
	if _, err := tryRead(l.bell, l.scrap[:]); err != nil {
		l.ended = err
	}
}

func (l *shmLink) close() error { return errors.Join(unmapSegment(l.segment), closeSocket(l.bell)) }
