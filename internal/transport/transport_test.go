package transport

import (
	"bytes"
	"errors"
	"io"
	"math"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/tensor"
	"golang.org/x/sync/errgroup"
)

// Meshes are tested through package dist. These tests reach what its interface hides.

func listen(t *testing.T, c Config) *Node {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has only groups of one")
	}
	c.Size, c.Timeout = 2, time.Minute
	n, err := Listen(c, Route{Self: netip.MustParseAddr("127.0.0.1")})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Close)
	return n
}

func connectAll(t *testing.T, nodes ...*Node) []*Mesh {
	var roster []Endpoint
	for _, n := range nodes {
		roster = append(roster, n.endpoint)
	}
	meshes := make([]*Mesh, len(nodes))
	var all errgroup.Group
	for i, n := range nodes {
		all.Go(func() (err error) {
			if meshes[i], err = n.Connect(t.Context(), roster); err == nil {
				t.Cleanup(func() { _ = meshes[i].Close() })
			}
			return err
		})
	}
	if err := all.Wait(); err != nil {
		t.Fatal(err)
	}
	return meshes
}

func TestOnlyOneHostSharesMemory(t *testing.T) {
	for other, want := range map[Config]bool{{Rank: 1}: canShareMemory, {Rank: 1, Host: "far"}: false, {Rank: 1, TCPOnly: true}: false} {
		for rank, m := range connectAll(t, listen(t, Config{}), listen(t, other)) {
			if _, shares := m.peers[1-rank].link.(*shmLink); shares != want {
				t.Errorf("with %+v, sharing on rank %d is %v", other, rank, shares)
			}
		}
	}
}

func TestStrangersDisturbNothing(t *testing.T) {
	a, b := listen(t, Config{TCPOnly: true}), listen(t, Config{Rank: 1})
	for _, words := range []string{"", "GET / HTTP/1.1\r\n\r\n", string(make([]byte, 500))} {
		conn, err := net.Dial("tcp", a.endpoint.Addr.String())
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = conn.Close() }()
		if _, err := io.WriteString(conn, words); err != nil {
			t.Fatal(err)
		}
	}
	stale := a.endpoint
	stale.ID = b.endpoint.ID
	if _, err := b.dial(t.Context(), stale, connKey{}); !errors.Is(err, errWrongNode) {
		t.Errorf("a stale endpoint gave %v", err)
	}
	if _, err := listen(t, Config{Job: "other"}).dial(t.Context(), a.endpoint, connKey{}); !errors.Is(err, errWrongSecret) {
		t.Errorf("another job got %v", err)
	}
	connectAll(t, a, b)
}

// A lateListener's first connections reach their deadline at once, as those of a paused dialer do in the end.
type lateListener struct {
	net.Listener
	late int // how many are still to come
}

func (l *lateListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil || l.late == 0 {
		return conn, err
	}
	l.late--
	return lateConn{conn}, nil
}

type lateConn struct{ net.Conn }

func (c lateConn) SetReadDeadline(time.Time) error { return c.Conn.SetReadDeadline(time.Unix(1, 0)) }

// behindLateListener moves n to an address at which it hangs up on so many dialers.
func behindLateListener(t *testing.T, n *Node, late int) *lateListener {
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &lateListener{tcp, late}
	n.endpoint.Addr = netip.MustParseAddrPort(l.Addr().String())
	n.listeners = append(n.listeners, l)
	n.running.Go(func() { n.acceptLoop(l) })
	return l
}

func TestLateDialerTriesAgain(t *testing.T) {
	a, b := listen(t, Config{TCPOnly: true}), listen(t, Config{Rank: 1})
	l := behindLateListener(t, a, 4)
	if _, err := b.dial(t.Context(), a.endpoint, connKey{}); !hungUp(err) {
		t.Errorf("one late try gave %v", err)
	}
	connectAll(t, a, b)

	_ = l.Close()
	if _, err := b.redial(t.Context(), a.endpoint, connKey{}); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a node that is gone gave %v", err)
	}
}

func TestRediallingEndsAtTheTimeout(t *testing.T) {
	a, b := listen(t, Config{TCPOnly: true}), listen(t, Config{Rank: 1})
	behindLateListener(t, a, math.MaxInt)
	b.config.Timeout = 20 * time.Millisecond
	_, err := b.Connect(t.Context(), []Endpoint{a.endpoint, b.endpoint})
	if err == nil || err.Error() != "rank 0 did not reach Join within 20ms" {
		t.Errorf("got %v", err)
	}
}

func TestStarvedRankStillSaysGoodbye(t *testing.T) {
	ours, theirs := net.Pipe()
	_ = ours.SetWriteDeadline(time.Unix(1, 0)) // the writer first ran after the one that Leave set
	go func() {
		(&peer{control: ours}).sendLastFrame(ErrClosed)
		_ = ours.Close()
	}()
	m := newMesh(0, make([]Endpoint, 2), time.Minute)
	if err := m.readFrames(m.peers[1], theirs); err != nil {
		t.Errorf("got %v", err)
	}
}

// A fullListener fails like one in a process that is out of descriptors, and then closes.
type fullListener struct {
	net.Listener
	failed bool
}

func (l *fullListener) Accept() (net.Conn, error) {
	if l.failed {
		return nil, net.ErrClosed
	}
	l.failed = true
	return nil, syscall.EMFILE
}

func TestAcceptErrorIsTheCause(t *testing.T) {
	a, b := listen(t, Config{}), listen(t, Config{Rank: 1})
	a.config.Timeout = time.Millisecond
	a.acceptLoop(new(fullListener))
	_, collecting := a.CollectRoster(t.Context(), time.Now(), func(string) {})
	_, connecting := a.Connect(t.Context(), []Endpoint{a.endpoint, b.endpoint})
	for _, err := range []error{collecting, connecting} {
		if !errors.Is(err, syscall.EMFILE) || !strings.HasPrefix(err.Error(), "rank 0 cannot accept") {
			t.Errorf("got %v", err)
		}
	}
}

// short is a timeout that tests outlast by moving a byte in each hundredth of it.
const short = time.Second

func TestIdleRankWaitsWhileOthersMove(t *testing.T) {
	t.Parallel()
	meshes := connectAll(t, listen(t, Config{}), listen(t, Config{Rank: 1}), listen(t, Config{Rank: 2}))
	for _, m := range meshes {
		m.Begin(t.Context(), tensor.U8)
	}
	meshes[2].timeout = short
	pass := func(from, to int) error {
		var sender errgroup.Group
		sender.Go(func() error {
			time.Sleep(short / 100)
			meshes[from].Send(to, []byte{1})
			return meshes[from].Wait()
		})
		meshes[to].Recv(from, []byte{0})
		return errors.Join(meshes[to].Wait(), sender.Wait())
	}
	idle := make(chan error)
	go func() {
		meshes[2].Recv(0, []byte{0})
		idle <- meshes[2].Wait()
	}()
	for start := time.Now(); time.Since(start) < short*3/2; {
		if err := pass(0, 1); err != nil {
			t.Error(err)
			break
		}
	}
	if err := <-idle; err == nil || !strings.Contains(err.Error(), "rank 0 exchanged nothing with rank 2") {
		t.Errorf("once nothing moved, got %v", err)
	}
}

func TestMessageWaitsBehindAnother(t *testing.T) {
	t.Parallel()
	m := newMesh(0, []Endpoint{{}, {Rank: 1}}, short)
	const size = 150
	long, queued := m.Post(false, 1, 0, tensor.U8, make([]byte, size)), m.Post(false, 1, 0, tensor.U8, []byte{0})
	arrive := func(b []byte) { _ = m.readFrames(m.peers[1], bytes.NewReader(b)) }
	arrive(frame{frameOffer, tensor.U8, 2, 0, 1}.append(frame{frameOffer, tensor.U8, 1, 0, size}.append(nil)))
	stalled := make(chan error)
	go func() {
		_, err := queued.Wait(t.Context())
		stalled <- err
	}()
	for range size {
		time.Sleep(short / 100)
		arrive(append(frame{kind: frameData, size: 1}.append(nil), 0))
	}
	if _, err := long.Wait(t.Context()); errors.Join(err, m.Err()) != nil {
		t.Errorf("while bytes moved, got %v", m.Err())
	}
	if err := <-stalled; err == nil || !strings.Contains(err.Error(), "rank 1 matched Recv(uint8[1], tag 0, from 1) on rank 0, but") {
		t.Errorf("once nothing moved, got %v", err)
	}
}

func TestRingKeepsOrderWhenFull(t *testing.T) {
	segment := alignedBytes(segmentSize(4096))
	from, to := newShmLink(segment, 0, -1), newShmLink(segment, 1, -1)
	// Start just short of where a header's sequence number wraps.
	const start = 1<<32 - 20
	from.sent, to.received = start, start
	from.out.released.Store(start)
	message := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, []int{1, 56, 57, 4096}[i/20%4]) }
	for sent, received := 0, 0; received < 200; received++ {
		for n := 1; n > 0; {
			if n, _ = from.send(message(sent)); n > 0 {
				sent++
			}
		}
		got := make([]byte, 4096)
		if n, err := to.recv(got); err != nil || !bytes.Equal(got[:n], message(received)) {
			t.Fatalf("message %d came as %d bytes, with error %v", received, n, err)
		}
	}
}

func TestWaitMode(t *testing.T) {
	for want, endpoints := range map[waitMode][]Endpoint{
		waitSpin:    {{Process: "a", Cores: []byte{1}}, {Process: "b", Cores: []byte{1, 0}}, {Process: "c", Host: "far"}},
		waitYield:   {{Process: "a", Cores: []byte{3}}, {Process: "b", Cores: []byte{3}}, {Process: "c", Cores: []byte{3}}},
		waitGosched: {{Process: "a"}, {Process: "a"}},
	} {
		if got := chooseWaitMode(endpoints, 0); got != want {
			t.Errorf("%v wait in mode %d, want %d", endpoints, got, want)
		}
	}
}

type scripted struct {
	io.Reader
	io.Writer
}

func FuzzHandshake(f *testing.F) {
	f.Add(append([]byte(magic), make([]byte, 100)...))
	f.Fuzz(func(t *testing.T, b []byte) {
		s := newSecret("job", "token")
		if _, err := s.listenerHandshake(scripted{bytes.NewReader(b), io.Discard}, id{}); err == nil {
			t.Error("admitted a stranger")
		}
		if s.dialerHandshake(scripted{bytes.NewReader(b), io.Discard}, id{}, connKey{}) == nil {
			t.Error("trusted a stranger")
		}
	})
}

func FuzzRendezvous(f *testing.F) {
	var encoded bytes.Buffer
	endpoint := Endpoint{ID: make([]byte, 16), Addr: netip.MustParseAddrPort("127.0.0.1:1")}
	if err := writeJSON(&encoded, joinReply{Roster: []Endpoint{endpoint}}); err != nil {
		f.Fatal(err)
	}
	f.Add(encoded.Bytes())
	f.Fuzz(func(t *testing.T, b []byte) {
		var request joinRequest
		if readJSON(bytes.NewReader(b), &request) == nil && request.check(2, nil) == nil && request.Endpoint.Rank != 1 {
			t.Errorf("admitted %+v", request)
		}
		var v joinReply
		if readJSON(bytes.NewReader(b), &v) == nil && v.check(1) == nil && newMesh(0, v.Roster, time.Second).Chunk() < MinChunk {
			t.Errorf("accepted %+v", v)
		}
	})
}

func FuzzFrames(f *testing.F) {
	offered := frame{frameOffer, tensor.U8, 1, 0, 4}.append(nil)
	f.Add(append(frame{kind: frameData, size: 4}.append(offered), "abcd"...))
	f.Add(lastFrame(errors.New("why")))
	f.Fuzz(func(t *testing.T, b []byte) {
		m, buffer := newMesh(0, make([]Endpoint, 2), time.Minute), make([]byte, 8)
		m.Post(false, AnyRank, 0, tensor.U8, buffer[:4])
		m.Post(true, 1, 0, tensor.U8, buffer[:4])
		_ = m.readFrames(m.peers[1], bytes.NewReader(b))
		if !bytes.Equal(buffer[4:], make([]byte, 4)) {
			t.Error("wrote beyond the message")
		}
	})
}
