package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T) (*Server, *TCP) {
	server, err := Listen("127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	client, err := Dial(t.Context(), server.Addr())
	must(t, err)
	t.Cleanup(func() { must(t, client.Close()) })
	return server, client
}

func TestStores(t *testing.T) {
	_, client := serve(t)
	for _, s := range []Store{new(Memory), client, File{t.TempDir() + "/new"}, Prefix{"a", client}, Prefix{"b", client}} {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if _, err := s.Get(ctx, "key"); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%T: a missing key gave %v", s, err)
		}
		set := make(chan error)
		time.AfterFunc(10*time.Millisecond, func() { set <- s.Set(t.Context(), "key", []byte("first")) })
		if got, err := s.Get(t.Context(), "key"); errors.Join(err, <-set) != nil || string(got) != "first" {
			t.Errorf("%T: waited for %q, with error %v", s, got, err)
		}
		for _, want := range [][]byte{nil, bytes.Repeat([]byte("x"), 1<<20)} {
			must(t, s.Set(t.Context(), "key", want))
			if got, err := s.Get(t.Context(), "key"); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%T: got %d bytes of %d, with error %v", s, len(got), len(want), err)
			}
		}
	}
}

func TestCloseEndsAWait(t *testing.T) {
	_, client := serve(t)
	time.AfterFunc(10*time.Millisecond, func() { _ = client.Close() })
	if _, err := client.Get(t.Context(), "never"); !errors.Is(err, net.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

// wire spells a message: a byte is itself, an int has 8 bytes, and a string is a blob.
func wire(fields ...any) (b []byte) {
	for _, field := range fields {
		switch v := field.(type) {
		case byte:
			b = append(b, v)
		case []byte:
			b = append(b, v...)
		case int:
			b = appendInt(b, int64(v))
		case string:
			b = appendBlob(b, v)
		}
	}
	return b
}

var validate = []byte{0, 0xce, 0xf7, 0x85, 0x3c}

// dialogue has every request, by the number that PyTorch gives it, and the reply.
var dialogue = [][2][]byte{
	{wire(byte(13), []byte("ping")), []byte("ping")},
	{wire(byte(3), "a"), wire("")},
	{wire(byte(1), "a", "x", byte(9), "a", "y", byte(3), "a"), wire("xy")},
	{wire(byte(2), "a", "no", "z"), wire("xy")},
	{wire(byte(2), "a", "xy", "z"), wire("z")},
	{wire(byte(2), "b", "no", "z"), wire("no")},
	{wire(byte(2), "b", "", "new"), wire("new")},
	{wire(byte(4), "n", 5, byte(4), "n", -7, byte(3), "n"), wire(5, -2, "-2")},
	{wire(byte(5), 2, "a", "b", byte(5), 2, "a", "c"), []byte{0, 1}},
	{wire(byte(6), 1, "a"), []byte{0}},
	{wire(byte(6), 1, "c", byte(12)), []byte{1}},
	{wire(byte(6), 2, "c", "d", byte(11), 2, "c", "1", "d", "2"), []byte{0}},
	{wire(byte(10), 2, "d", "c"), wire("2", "1")},
	{wire(byte(8), "d", byte(8), "d", byte(7)), wire(1, 0, 4)},
	{wire(byte(17)), wire(4, "a", "b", "c", "n")},
	{wire(byte(14), "q", "1", byte(14), "q", "2", byte(16), "q", byte(6), 1, "q"), wire(2, byte(0))},
	{wire(byte(15), "q", byte(15), "q", byte(15), "q", byte(5), 1, "q"), wire(2, "1", 1, "2", 0, byte(1))},
	{wire(byte(18), "m", 3, byte(12)), []byte{1}},
	{wire(byte(18), "m", 2, byte(3), "m"), wire(byte(0), "2")}, // an arrival counts even if it was withdrawn
}

func dialRaw(t *testing.T, server *Server, first []byte) net.Conn {
	conn, err := net.Dial("tcp", server.Addr())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = conn.Write(first)
	must(t, errors.Join(err, conn.SetDeadline(time.Now().Add(20*time.Second))))
	return conn
}

func TestProtocol(t *testing.T) {
	server, _ := serve(t)
	conn := dialRaw(t, server, validate)
	for _, turn := range dialogue {
		wantReply(t, conn, turn[0], turn[1])
	}
}

func wantReply(t *testing.T, conn net.Conn, request, want []byte) {
	t.Helper()
	_, err := conn.Write(request)
	must(t, err)
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%q was answered %q, want %q: %v", request, got, want, err)
	}
}

func TestBarrierWaitsForTheLast(t *testing.T) {
	server, _ := serve(t)
	var early []net.Conn
	for _, arrived := range []string{"1", "2"} {
		conn := dialRaw(t, server, validate)
		wantReply(t, conn, wire(opBarrier, "b", 3, opGet, "b"), wire(arrived))
		early = append(early, conn)
	}
	wantReply(t, early[0], wire(opPing, []byte("ping")), []byte("ping")) // and no word yet of the barrier
	// Those who wait are let go even if the last deletes the key at once.
	wantReply(t, dialRaw(t, server, validate), wire(opBarrier, "b", 3, opDelete, "b"), wire(byte(replyReady), 1))
	for _, conn := range early {
		wantReply(t, conn, nil, []byte{replyReady})
	}
}

func TestStrayClientsAreDropped(t *testing.T) {
	server, client := serve(t)
	must(t, client.Set(t.Context(), "key", []byte("kept")))
	dialRaw(t, server, nil)
	for _, words := range [][]byte{
		[]byte("GET / HTTP/1.1\r\n\r\n"), wire(opSet, "/key", "lost"),
		wire(validate, byte(99)), wire(validate, opSet, "/key", 1<<60), wire(validate, opAdd, "/key", 1),
		wire(validate, opBarrier, "/key", 1),
	} {
		reply, err := io.ReadAll(dialRaw(t, server, words))
		if timeout, _ := errors.AsType[net.Error](err); len(reply) > 0 || timeout != nil && timeout.Timeout() {
			t.Errorf("%q was answered %q: %v", words, reply, err)
		}
	}
	if got, err := client.Get(t.Context(), "key"); err != nil || string(got) != "kept" {
		t.Errorf("got %q, with error %v", got, err)
	}
}

func FuzzRequests(f *testing.F) {
	for _, turn := range dialogue {
		f.Add(turn[0])
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		table, r := newTable(), bytes.NewReader(b)
		s := &Server{table: table, waiting: map[chan struct{}]request{}}
		for q, err := readRequest(r); err == nil; q, err = readRequest(r) {
			if _, _, err := s.apply(q); err != nil {
				break
			}
		}
		for _, q := range s.waiting {
			if table.ends(q) {
				t.Errorf("%+v still waits", q)
			}
		}
		held := 0
		for key, value := range table.values {
			held += cost(key, value)
		}
		for key, queue := range table.queues {
			for _, value := range queue {
				held += cost(key, value)
			}
		}
		if held != table.held {
			t.Errorf("the table holds %d bytes but counts %d", held, table.held)
		}
	})
}
