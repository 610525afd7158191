package transport

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// Ranks meet at rank 0, which publishes its endpoint in the store as an invitation. Each other rank dials that, sends
// a join request and keeps the connection open. Once all have, rank 0 replies to each with the roster, which is the
// endpoints of all ranks. If time runs out first, it replies with the ranks that are missing.
//
// So the invitation is the only thing in the store that an earlier job can have left behind, and a stale one fails the
// handshake. A rank whose connection ends before the reply is forgotten, and may be started again.

const (
	// maxJSON bounds the size of a join request or reply.
	maxJSON = 16 << 20
	// dialTimeout bounds one attempt to reach rank 0, since a stale invitation may name a host that is gone.
	dialTimeout = 5 * time.Second
	// failureWriteTimeout bounds the sending of a failure to a rank that has stopped reading.
	failureWriteTimeout = 5 * time.Second
	// replyGrace is how long after its deadline a rank waits to be told who is missing.
	replyGrace = 2 * time.Second
)

// A joinRequest is what each other rank sends to rank 0.
type joinRequest struct {
	Endpoint Endpoint      `json:"card"`
	Size     int           `json:"size"`     // of the job
	TimeLeft time.Duration `json:"patience"` // until the sender's deadline; rank 0 replies by the earliest
}

// A joinReply is rank 0's answer: the roster, or why there is none.
type joinReply struct {
	Roster  []Endpoint `json:"roster,omitempty"`
	Failure string     `json:"failure,omitempty"`
}

// A PermanentError is a failure to join that trying again cannot cure.
type PermanentError string

func (e PermanentError) Error() string { return string(e) }

// writeJSON writes v as JSON, after its length in four bytes.
func writeJSON(w io.Writer, v any) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	length := binary.LittleEndian.AppendUint32(nil, uint32(len(body)))
	_, err = w.Write(append(length, body...))
	return err
}

// readJSON reads into v what writeJSON wrote.
func readJSON(r io.Reader, v any) error {
	var length uint32
	if err := binary.Read(r, binary.LittleEndian, &length); err != nil {
		return err
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(min(length, maxJSON))))
	if err != nil {
		return err
	}
	return json.Unmarshal(body, v)
}

// Invitation returns what rank 0 publishes for the others to give to [Node.RequestRoster].
func (n *Node) Invitation() ([]byte, error) { return json.Marshal(n.endpoint) }

// RequestRoster joins the rank 0 that published an invitation, and returns the endpoints of all ranks.
// Unless its error is a [PermanentError], it is worth trying again with a fresh invitation.
func (n *Node) RequestRoster(ctx context.Context, invitation []byte, deadline time.Time) ([]Endpoint, error) {
	var rank0 Endpoint
	if err := json.Unmarshal(invitation, &rank0); err != nil || !rank0.valid() {
		return nil, errors.New("the store holds no address for it")
	}

	dialCtx, cancelDial := context.WithTimeout(ctx, min(dialTimeout, time.Until(deadline)))
	defer cancelDial()
	conn, err := n.dial(dialCtx, rank0, connKey{kind: connRendezvous})
	if err != nil {
		return nil, err // not permanent: the invitation may be another job's
	}
	defer func() { _ = conn.Close() }()

	replyCtx, cancelReply := context.WithDeadline(ctx, deadline.Add(replyGrace))
	defer cancelReply()
	var reply joinReply
	err = runOrClose(replyCtx, conn, func() error {
		request := joinRequest{Endpoint: n.endpoint, Size: n.config.Size, TimeLeft: time.Until(deadline)}
		if err := writeJSON(conn, request); err != nil {
			return err
		}
		return readJSON(conn, &reply)
	})
	if err != nil {
		return nil, err
	}
	if err := reply.check(n.config.Size); err != nil {
		return nil, err
	}
	return reply.Roster, nil
}

// check returns a PermanentError unless reply holds a whole roster for a job of that size.
func (reply joinReply) check(size int) error {
	if reply.Failure != "" {
		return PermanentError(reply.Failure)
	}
	if len(reply.Roster) != size {
		return PermanentError(fmt.Sprintf("rank 0 listed %d ranks, not %d", len(reply.Roster), size))
	}
	for r, e := range reply.Roster {
		if !e.valid() || e.Rank != r {
			return PermanentError(fmt.Sprintf("rank 0 gave no address for rank %d", r))
		}
	}
	return nil
}

// A joiner is a rank that has sent its request to rank 0.
type joiner struct {
	joinRequest
	conn         net.Conn
	disconnected bool
}

// A rendezvous is rank 0's state while it collects join requests.
type rendezvous struct {
	node    *Node
	joined  map[int]joiner  // by rank
	events  chan joiner     // each joiner once it has sent its request, and again if it disconnects
	ctx     context.Context // its end closes the connections of all joiners
	readers sync.WaitGroup  // a goroutine for each of those
}

// CollectRoster is rank 0's part: it waits for the others to call [Node.RequestRoster], replies to them,
// and returns the endpoints of all ranks. If some are still absent after a few seconds, it names them to late.
func (n *Node) CollectRoster(ctx context.Context, deadline time.Time, late func(absent string)) ([]Endpoint, error) {
	// The connections outlive ctx, so that the joiners can be told if it ends.
	connCtx, closeConns := context.WithCancel(context.Background())
	r := &rendezvous{node: n, joined: map[int]joiner{}, events: make(chan joiner), ctx: connCtx}
	defer r.readers.Wait()
	defer closeConns()

	err := r.collect(ctx, deadline, late)
	close(n.rendezvousOver)
	if err != nil {
		err = n.withAcceptError(err)
		sendReply(joinReply{Failure: err.Error()}, failureWriteTimeout, r.conns()...)
		return nil, err
	}

	roster := []Endpoint{n.endpoint}
	for rank := 1; rank < n.config.Size; rank++ {
		roster = append(roster, r.joined[rank].Endpoint)
	}
	// The first to get the roster start to connect, and on a crowded host may leave rank 0 little time for the rest.
	stop := context.AfterFunc(ctx, closeConns)
	defer stop()
	sendReply(joinReply{Roster: roster}, n.config.Timeout, r.conns()...)
	return roster, nil
}

// collect fills r.joined with all other ranks. It fails at the earliest deadline of any rank that has joined.
func (r *rendezvous) collect(ctx context.Context, deadline time.Time, late func(absent string)) error {
	config := r.node.config
	timer := time.NewTimer(time.Until(deadline))
	overdue := time.After(min(5*time.Second, config.Timeout/2))
	var lastRejection string // which may explain an absence
	for len(r.joined) < config.Size-1 {
		select {
		case conn := <-r.node.incomingFor(connKey{kind: connRendezvous}):
			r.readers.Go(func() { r.readJoiner(conn) })

		case j := <-r.events:
			rank := j.Endpoint.Rank
			if j.disconnected {
				if r.joined[rank].conn == j.conn { // and not a rejected claim to the same rank
					delete(r.joined, rank)
				}
				continue
			}
			if err := j.check(config.Size, r.joined); err != nil {
				lastRejection = " (" + err.Error() + ")"
				sendReply(joinReply{Failure: err.Error()}, failureWriteTimeout, j.conn)
				continue
			}
			r.joined[rank] = j
			if j.TimeLeft < time.Until(deadline) {
				deadline = time.Now().Add(j.TimeLeft)
				timer.Reset(j.TimeLeft)
			}

		case <-overdue:
			late(r.absent())

		case <-timer.C:
			return fmt.Errorf("%s did not reach Join within %v%s", r.absent(), config.Timeout, lastRejection)

		case <-ctx.Done():
			return fmt.Errorf("%s had not reached Join when rank 0 gave up: %w", r.absent(), contextError(ctx))
		}
	}
	return nil
}

// readJoiner sends r.events the request that comes over conn, and later the news that conn has ended.
func (r *rendezvous) readJoiner(conn net.Conn) {
	j := joiner{conn: conn}
	report := func() {
		select {
		case r.events <- j:
		case <-r.ctx.Done():
		}
	}
	err := runOrClose(r.ctx, conn, func() error {
		if err := readJSON(conn, &j.joinRequest); err != nil {
			return err
		}
		report()
		_, _ = conn.Read(make([]byte, 1)) // a joiner sends nothing more, so this returns when it disconnects
		return conn.Close()
	})
	if err == nil {
		j.disconnected = true
		report()
	}
}

// absent lists the ranks that have not joined, for an error.
func (r *rendezvous) absent() string {
	var ranks []int
	for rank := 1; rank < r.node.config.Size; rank++ {
		if _, ok := r.joined[rank]; !ok {
			ranks = append(ranks, rank)
		}
	}
	return listRanks(ranks, func(rank int) string { return fmt.Sprint("rank ", rank) })
}

// conns returns the connections of the ranks that have joined.
func (r *rendezvous) conns() []net.Conn {
	var conns []net.Conn
	for _, j := range r.joined {
		conns = append(conns, j.conn)
	}
	return conns
}

// sendReply answers joiners. It ignores errors, since a rank that misses the roster is named when the ranks connect.
func sendReply(reply joinReply, timeout time.Duration, to ...net.Conn) {
	var encoded bytes.Buffer
	_ = writeJSON(&encoded, reply)
	var writers sync.WaitGroup
	for _, conn := range to {
		writers.Go(func() {
			_ = conn.SetWriteDeadline(time.Now().Add(timeout))
			_, _ = conn.Write(encoded.Bytes())
		})
	}
	writers.Wait()
}

// check returns why the sender of request cannot join a job of that size beside those that have joined, or nil.
func (request joinRequest) check(size int, joined map[int]joiner) error {
	rank := request.Endpoint.Rank
	if request.Size != size {
		return fmt.Errorf("ranks disagree on the size of the job: rank 0 has %d, but rank %d has %d",
			size, rank, request.Size)
	}
	if rank <= 0 || rank >= size || !request.Endpoint.valid() {
		return fmt.Errorf("rank %d cannot join a job of %d", rank, size)
	}
	if _, taken := joined[rank]; taken {
		return fmt.Errorf("two processes claim rank %d: give each job its own GAGGLE_JOB", rank)
	}
	return nil
}
