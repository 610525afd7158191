package transport

// A link carries the bytes of collectives between two ranks. No method blocks: each does what it
// can at once, which may be nothing. Both ends must ask for the same lengths in the same order.
// One goroutine at a time may use a link.
type link interface {
	// send and recv move a first part of p, and return its length.
	send(p []byte) (int, error)
	recv(p []byte) (int, error)

	// peek returns, in the link's own memory, what has arrived of the next n bytes.
	// They stay there until release or reply. n is at most chunk().
	peek(n int) ([]byte, error)
	release()
	chunk() int

	// reply answers the bytes in view with as many again, which their sender takes with reclaim
	// before it sends anything else. Shared memory makes this round trip in one buffer.
	reply(p []byte) (int, error)
	reclaim(p []byte) (int, error)

	// doze returns what to sleep on until the link can send, or else receive. The caller must try
	// once more before it sleeps, and call rouse afterwards.
	doze(sending bool) interest
	rouse()

	close() error
}

// An interest is a descriptor and the ways in which it is awaited.
type interest struct {
	fd          int
	read, write bool
}
