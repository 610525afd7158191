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

// MinChunk is the number of bytes that [Mesh.Borrow] can take from any rank, on this host or another.
const MinChunk = 16 << 10

// A Mesh is one rank's connections to the others of a group.
type Mesh struct {
	node      *Node // nil in a mesh of one
	id        id    // the same on every rank of the group
	rank      int
	endpoints []Endpoint // by rank
	peers     []*peer    // by rank; this rank's own entry has no connections
	timeout   time.Duration
	chunk     int
	waitMode  waitMode
	poller    *poller // nil in a mesh of one

	// These belong to the goroutine that runs a collective.
	ctx         context.Context // of the current collective
	call        fmt.Stringer    // describes the current collective in errors
	step        []transfer      // the transfers that the next Wait completes
	moves       uint            // how many passes over a step have moved bytes
	awaited     []*peer         // the peers that the rank last slept on
	interests   []interest      // what it slept on, one for each of awaited
	watchedDone <-chan struct{} // of the context whose end wakes the poller
	unwatch     func() bool     // stops watching that context

	// These tell a stall from slow progress. See stall.go.
	begun   atomic.Uint64 // how many collectives this rank has begun
	movedAt atomic.Int64  // about when a collective last moved bytes, by clock
	queryMu sync.Mutex    // held while asking the peers for their progress
	reports chan progressReport

	// These hold the mesh's failure. See failure.go.
	failure atomic.Pointer[error] // the first one
	broken  chan struct{}         // closed once failure is set
	stopped chan struct{}         // closed once the peers were told, and no goroutine holds a caller's memory
	serving sync.WaitGroup        // the readers and writers of the control connections

	mu        sync.Mutex // guards what follows, and the marked fields of each peer and Message
	mailbox   mailbox
	subgroups map[id]int // how many subgroups each list of ranks has had
}

// A peer is this rank's state for one rank of the mesh.
type peer struct {
	rank    int
	link    link
	control net.Conn
	wake    chan struct{} // tells the writer of control that there is something to write
	gone    chan struct{} // closed once exitReason is set; nothing more is then read from control

	// The staging buffers are shared memory for the bytes of messages, used in turn. They are nil if link is a socket.
	inStaging, outStaging [][]byte

	// These belong to the goroutine that runs a collective.
	borrowed     []byte // the result of the last Borrow
	awaitedIndex int    // this peer's index in Mesh.awaited, if it is there

	// Guarded by Mesh.mu.
	exitReason         string        // how the peer went, such as "closed the group"; empty until it does
	filled, drained    uint64        // how many of outStaging this rank has filled, and the peer has read
	frames             []frame       // waiting for the writer
	movedAt            time.Duration // when a message last moved either way, by clock
	sending, receiving []*Message    // matched, in the order in which their bytes travel
}

// newMesh returns a mesh with no connections.
func newMesh(rank int, endpoints []Endpoint, timeout time.Duration) *Mesh {
	n := len(endpoints)
	m := &Mesh{
		rank:      rank,
		endpoints: endpoints,
		timeout:   timeout,
		chunk:     hostChunk(endpoints, rank),
		waitMode:  chooseWaitMode(endpoints, rank),
		step:      make([]transfer, 0, 2*n),
		awaited:   make([]*peer, 0, n),
		interests: make([]interest, 0, n),
		unwatch:   func() bool { return false },
		reports:   make(chan progressReport, n),
		broken:    make(chan struct{}),
		stopped:   make(chan struct{}),
		subgroups: map[id]int{},
	}
	for r := range n {
		m.peers = append(m.peers, &peer{rank: r, wake: make(chan struct{}, 1), gone: make(chan struct{})})
	}
	return m
}

// Alone returns a mesh of one rank. It holds no descriptor and runs no goroutine.
func Alone(timeout time.Duration) *Mesh { return newMesh(0, []Endpoint{{}}, timeout) }

// Rank returns this rank's number in the mesh.
func (m *Mesh) Rank() int { return m.rank }

// Size returns the number of ranks.
func (m *Mesh) Size() int { return len(m.peers) }

// Host returns a name that the ranks of one host share, whichever transport joins them.
func (m *Mesh) Host(rank int) string { return m.endpoints[rank].Host }

// Chunk returns the number of bytes that [Mesh.Borrow] can take from a rank of this host.
func (m *Mesh) Chunk() int { return m.chunk }

// Name returns what errors call a rank.
func (m *Mesh) Name(rank int) string {
	if inJob := m.endpoints[rank].Rank; inJob != rank {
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
	m.unwatch()

	var err error
	for _, p := range m.peers {
		if p.link != nil {
			err = errors.Join(err, p.link.close())
		}
		if p.control != nil {
			p.closeControl() // its reader may have done so already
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
