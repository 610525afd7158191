// Package transport connects the ranks of a group, moves their bytes, and finds out which one failed.
//
// A [Node] is a rank's presence in a job: it listens, meets the others, and connects a [Mesh] for each
// group. In a mesh every pair of ranks has two connections:
//
//   - A link, for collectives: shared memory on one host, and TCP otherwise. The goroutine that
//     calls a collective drives its links itself, and sleeps only after spinning.
//   - A control connection, served by goroutines, so that it works whatever the rank is doing.
//     It carries point-to-point messages (on one host, their bytes go through shared memory), news of
//     a failure, and questions about progress.
package transport

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// MinChunk is the most that can be borrowed from any rank at all.
const MinChunk = 16 << 10

// A Mesh is one rank's connections to the others of a group.
type Mesh struct {
	node    *Node
	id      id
	rank    int
	cards   []Card
	timeout time.Duration
	peers   []*peer // this rank's own entry has no connections
	chunk   int
	pace    pace
	poller  *poller

	// These belong to the goroutine that runs a collective.
	ctx       context.Context
	what      fmt.Stringer
	step      []transfer
	moves     uint
	dozing    []*peer
	interests []interest
	armed     <-chan struct{}
	disarm    func() bool

	begun   atomic.Uint64 // collectives
	movedAt atomic.Int64  // about when a collective last moved bytes, by clock
	failure atomic.Pointer[error]
	broken  chan struct{} // closed once failure is set
	stopped chan struct{} // closed once the peers were told, and no goroutine holds a caller's memory
	serving sync.WaitGroup
	inquiry sync.Mutex
	answers chan answer

	mu       sync.Mutex // guards what follows, and the like part of each peer
	mail     mailbox
	children map[id]int // how many subgroups each list of ranks has had
}

type peer struct {
	rank    int
	link    link
	control net.Conn
	kick    chan struct{} // tells the writer that there is something to write
	gone    chan struct{} // closed once nothing more will be read from control

	inTrays, outTrays [][]byte // shared memory for the bytes of letters, used in turn; nil if there is none

	loan      []byte
	dozeIndex int

	// Guarded by Mesh.mu.
	fate               string // how it went, such as "died"
	filled, emptied    uint64 // outTrays so far
	frames             []frame
	movedAt            time.Duration // when a letter last moved either way, by clock
	sending, receiving []*Letter     // matched, in the order in which their bytes travel
}

func newMesh(rank int, cards []Card, timeout time.Duration) *Mesh {
	n := len(cards)
	m := &Mesh{
		rank: rank, cards: cards, timeout: timeout,
		chunk: hostChunk(cards, rank), pace: hostPace(cards, rank),
		step: make([]transfer, 0, 2*n), dozing: make([]*peer, 0, n), interests: make([]interest, 0, n),
		disarm: func() bool { return false },
		broken: make(chan struct{}), stopped: make(chan struct{}), answers: make(chan answer, n),
		children: map[id]int{},
	}
	for r := range n {
		m.peers = append(m.peers, &peer{rank: r, kick: make(chan struct{}, 1), gone: make(chan struct{})})
	}
	return m
}

// Alone returns a mesh of one rank. It holds no descriptor and runs no goroutine.
func Alone(timeout time.Duration) *Mesh { return newMesh(0, []Card{{}}, timeout) }

// Rank returns this rank's number in the mesh.
func (m *Mesh) Rank() int { return m.rank }

// Size returns the number of ranks.
func (m *Mesh) Size() int { return len(m.peers) }

// Host returns a name that the ranks of one host share, whichever transport joins them.
func (m *Mesh) Host(rank int) string { return m.cards[rank].Host }

// Chunk returns the most that the ranks of this host can borrow from each other.
func (m *Mesh) Chunk() int { return m.chunk }

// Name returns what errors call a rank.
func (m *Mesh) Name(rank int) string {
	if inJob := m.cards[rank].Rank; inJob != rank {
		return fmt.Sprintf("rank %d (rank %d of the job)", rank, inJob)
	}
	return fmt.Sprintf("rank %d", rank)
}

// Leave tells the other ranks that this one is going, and ends its calls in progress.
// The others carry on, unless they need it.
func (m *Mesh) Leave() {
	m.abort(ErrClosed)
	<-m.stopped
}

// Close leaves, and frees the mesh. It must be called once, with no collective running.
func (m *Mesh) Close() error {
	m.Leave()
	m.disarm()
	var err error
	for _, p := range m.peers {
		if p.link != nil {
			err = errors.Join(err, p.link.close())
		}
		if p.control != nil {
			p.hangUp() // its reader may have done so
		}
	}
	if m.poller != nil {
		err = errors.Join(err, m.poller.close())
	}
	if m.node != nil {
		m.node.Close()
	}
	return err
}
