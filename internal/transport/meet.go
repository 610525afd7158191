package transport

import (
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

// Ranks meet at rank 0. It publishes its card, each other rank enrols with it over a live connection,
// and it answers all of them with the roster. The one card in the store is the only thing that can be
// stale, and a stale card fails the handshake.

const (
	maxNote = 16 << 20
	// dialTimeout bounds one try at a card, whose host may be gone.
	dialTimeout = 5 * time.Second
	// verdictGrace is how long after its deadline a rank waits to be told who is missing.
	verdictGrace = 2 * time.Second
)

type enrolment struct {
	Card     Card          `json:"card"`
	Size     int           `json:"size"`
	Patience time.Duration `json:"patience"` // rank 0 answers before this runs out
}

// A verdict is rank 0's answer: everyone's cards, or why there are none.
type verdict struct {
	Roster  []Card `json:"roster,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// A Refusal is an error from Enrol that trying again cannot cure.
type Refusal string

func (r Refusal) Error() string { return string(r) }

func writeNote(w io.Writer, v any) error {
	b, err := json.Marshal(v)
	if err == nil {
		_, err = w.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(b))), b...))
	}
	return err
}

func readNote(r io.Reader, v any) error {
	var size uint32
	if err := binary.Read(r, binary.LittleEndian, &size); err != nil {
		return err
	}
	b, err := io.ReadAll(io.LimitReader(r, int64(min(size, maxNote))))
	if err != nil {
		return err
	}
	return json.Unmarshal(b, v)
}

// Invitation returns what rank 0 publishes for the others to give to Enrol.
func (n *Node) Invitation() ([]byte, error) { return json.Marshal(n.card) }

// Enrol joins the rank 0 that published an invitation, and returns the cards of all ranks.
func (n *Node) Enrol(ctx context.Context, invitation []byte, deadline time.Time) ([]Card, error) {
	var host Card
	if err := json.Unmarshal(invitation, &host); err != nil || !host.valid() {
		return nil, errors.New("the store holds no address for it")
	}
	dialCtx, cancel := context.WithTimeout(ctx, min(dialTimeout, time.Until(deadline)))
	defer cancel()
	conn, err := n.dial(dialCtx, host, ticket{purpose: forEnrolment})
	if err != nil {
		return nil, err // not a Refusal: the invitation may be another job's
	}
	defer func() { _ = conn.Close() }()
	ctx, cancel = context.WithDeadline(ctx, deadline.Add(verdictGrace))
	defer cancel()
	var v verdict
	err = converse(ctx, conn, func() error {
		if err := writeNote(conn, enrolment{n.card, n.config.Size, time.Until(deadline)}); err != nil {
			return err
		}
		return readNote(conn, &v)
	})
	if err != nil {
		return nil, err
	}
	return v.Roster, v.check(n.config.Size)
}

func (v verdict) check(size int) error {
	if v.Failure != "" {
		return Refusal(v.Failure)
	}
	if len(v.Roster) != size {
		return Refusal(fmt.Sprintf("rank 0 listed %d ranks, not %d", len(v.Roster), size))
	}
	for r, c := range v.Roster {
		if !c.valid() || c.Rank != r {
			return Refusal(fmt.Sprintf("rank 0 gave no address for rank %d", r))
		}
	}
	return nil
}

// A guest is a rank that waits for the verdict.
type guest struct {
	enrolment
	conn net.Conn
	left bool
}

// Convene is rank 0's part: it waits for the others to enrol, and returns the cards of all ranks.
func (n *Node) Convene(ctx context.Context, deadline time.Time) ([]Card, error) {
	var greeting sync.WaitGroup
	defer greeting.Wait()
	over, cancel := context.WithCancel(context.Background())
	defer cancel() // hangs up on every guest
	events := make(chan guest)
	guests := map[int]guest{}
	timer := time.NewTimer(time.Until(deadline))
	var refused string // the last refusal, which may explain an absence
	var err error
	for len(guests) < n.config.Size-1 && err == nil {
		select {
		case conn := <-n.arrival(ticket{purpose: forEnrolment}):
			greeting.Go(func() { greet(over, conn, events) })
		case g := <-events:
			if g.left {
				if guests[g.Card.Rank].conn == g.conn {
					delete(guests, g.Card.Rank) // it may be restarted
				}
			} else if why := n.objection(g, guests); why != "" {
				refused = " (" + why + ")"
				g.tell(verdict{Failure: why})
			} else {
				guests[g.Card.Rank] = g
				if g.Patience < time.Until(deadline) {
					deadline = time.Now().Add(g.Patience)
					timer.Reset(g.Patience)
				}
			}
		case <-timer.C:
			err = fmt.Errorf("%s did not reach Join within %v%s", n.absent(guests), n.config.Timeout, refused)
		case <-ctx.Done():
			err = fmt.Errorf("%s had not reached Join when rank 0 gave up: %w", n.absent(guests), whyDone(ctx))
		}
	}
	close(n.enrolled)
	var v verdict
	if err != nil {
		err = n.excuse(err)
		v.Failure = err.Error()
	} else {
		v.Roster = append(v.Roster, n.card)
		for r := 1; r < n.config.Size; r++ {
			v.Roster = append(v.Roster, guests[r].Card)
		}
	}
	var telling sync.WaitGroup
	for _, g := range guests {
		telling.Go(func() { g.tell(v) })
	}
	telling.Wait()
	return v.Roster, err
}

// greet reports a guest's enrolment, and later its leaving.
func greet(ctx context.Context, conn net.Conn, events chan<- guest) {
	g := guest{conn: conn}
	report := func() {
		select {
		case events <- g:
		case <-ctx.Done():
		}
	}
	err := converse(ctx, conn, func() error {
		if err := readNote(conn, &g.enrolment); err != nil {
			return err
		}
		report()
		_, _ = conn.Read(make([]byte, 1)) // it has nothing more to say
		return conn.Close()
	})
	if err == nil {
		g.left = true
		report()
	}
}

// tell sends the verdict. A guest that misses it is named when the ranks connect.
func (g guest) tell(v verdict) {
	_ = g.conn.SetWriteDeadline(time.Now().Add(dialTimeout))
	_ = writeNote(g.conn, v)
}

func (n *Node) objection(g guest, guests map[int]guest) string {
	rank := g.Card.Rank
	switch _, taken := guests[rank]; {
	case g.Size != n.config.Size:
		return fmt.Sprintf("ranks disagree on the size of the job: rank 0 has %d, but rank %d has %d", n.config.Size, rank, g.Size)
	case rank <= 0 || rank >= g.Size || !g.Card.valid():
		return fmt.Sprintf("rank %d cannot join a job of %d", rank, g.Size)
	case taken:
		return fmt.Sprintf("two processes claim rank %d: give each job its own GAGGLE_JOB", rank)
	}
	return ""
}

func (n *Node) absent(guests map[int]guest) string {
	var ranks []int
	for r := 1; r < n.config.Size; r++ {
		if _, ok := guests[r]; !ok {
			ranks = append(ranks, r)
		}
	}
	return listRanks(ranks, func(r int) string { return fmt.Sprint("rank ", r) })
}
