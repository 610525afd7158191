package serve

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func lazyPair(t *testing.T) (lazy, client net.Conn) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if client, err = net.Dial("tcp", l.Addr().String()); err != nil {
		t.Fatal(err)
	}
	if lazy, err = (lazyListener{l}).Accept(); err != nil {
		t.Fatal(err)
	}
	closeBoth := func() { _, _ = lazy.Close(), client.Close() }
	watchdog := time.AfterFunc(20*time.Second, closeBoth)
	t.Cleanup(func() { watchdog.Stop(); closeBoth() })
	return lazy, client
}

func TestADeadlineEndsAReadHoweverItGotThere(t *testing.T) {
	const soon, never = 30 * time.Millisecond, time.Hour
	for _, size := range []int{1, 8} {
		for _, moves := range []struct{ before, during time.Duration }{
			{0, -never}, {0, soon}, {never, -never}, {never, soon}, {10 * soon, 12 * soon},
		} {
			lazy, _ := lazyPair(t)
			start := time.Now()
			if _ = lazy.SetDeadline(time.Time{}); moves.before != 0 {
				_ = lazy.SetDeadline(start.Add(moves.before))
			}
			time.AfterFunc(time.Millisecond, func() { _ = lazy.SetReadDeadline(start.Add(moves.during)) })
			_, err := lazy.Read(make([]byte, size))
			if e, ok := errors.AsType[net.Error](err); !ok || !e.Timeout() || time.Since(start) < moves.during {
				t.Errorf("a read of %d with deadlines %v ended after %v with %v", size, moves, time.Since(start), err)
			}
		}
	}
}

func TestADeadlineThatWasPutBackEndsNothing(t *testing.T) {
	lazy, client := lazyPair(t)
	sent := bytes.Repeat([]byte("0123456789."), 2<<20) // more than the sockets hold
	_ = lazy.SetDeadline(time.Now().Add(20 * time.Millisecond))
	if _, err := lazy.Read(make([]byte, 8)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a read of nothing ended with %v", err)
	}
	_ = lazy.SetDeadline(time.Now().Add(100 * time.Millisecond))
	_, _ = lazy.Write(nil)
	_ = lazy.SetDeadline(time.Time{})
	go func() {
		time.Sleep(200 * time.Millisecond)
		_, _ = io.CopyN(client, client, int64(len(sent)))
	}()
	echo := make(chan []byte)
	go func() {
		got, _ := io.ReadAll(io.LimitReader(lazy, int64(len(sent))))
		echo <- got
	}()
	if n, err := lazy.Write(sent); n != len(sent) || err != nil {
		t.Errorf("wrote %d of %d bytes: %v", n, len(sent), err)
	}
	if got := <-echo; !bytes.Equal(got, sent) {
		t.Errorf("%d bytes came back, and they are not the %d that were sent", len(got), len(sent))
	}
}

func TestAPausedReadSeesTheClientLeave(t *testing.T) {
	lazy, client := lazyPair(t)
	_, _ = client.Write([]byte("a"))
	_ = client.Close()
	for _, want := range []error{nil, io.EOF} {
		_ = lazy.SetReadDeadline(time.Time{})
		if _, err := lazy.Read(make([]byte, 1)); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}
