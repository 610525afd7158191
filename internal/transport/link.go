package transport

// A link carries the bytes of collectives between two ranks. No method blocks: each does what it
// can at once, which may be nothing. Both ends must ask for the same lengths in the same order.
// One goroutine at a time may use a link.
type link interface {
	// send and recv move a prefix of p, and return its length.
	send(p []byte) (int, error)
	recv(p []byte) (int, error)

	// peek returns, in the link's own memory, what has arrived of the next n bytes. n is at most chunk().
	// The bytes stay valid until release or reply consumes them.
	peek(n int) ([]byte, error)
	release()
	chunk() int

	// reply consumes the peeked bytes and answers them with as many again, which their sender must take with
	// recvReply before it sends anything else. Shared memory makes this round trip in one buffer.
	// Like send and recv, both return how much of p they moved.
	reply(p []byte) (int, error)
	recvReply(p []byte) (int, error)

	// prepareSleep returns what to sleep on until the link can send, or else receive. The caller must try its
	// transfer once more before it sleeps, and must call finishSleep afterwards, whether it slept or not.
	prepareSleep(sending bool) interest
	finishSleep()

	close() error
}

// An interest is a descriptor and the events that a poller awaits on it.
type interest struct {
	fd          int
	read, write bool
}
