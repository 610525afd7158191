package transport

// socketChunk bounds one system call, so that reads and writes take turns.
const socketChunk = 1 << 20

// A socketLink is a link over a non-blocking stream socket. The bytes travel bare, with no frames.
type socketLink struct {
	fd     int
	peeked []byte // read from the socket, and not yet released
}

func (l *socketLink) send(p []byte) (int, error) { return tryWrite(l.fd, p[:min(len(p), socketChunk)]) }
func (l *socketLink) recv(p []byte) (int, error) { return tryRead(l.fd, p[:min(len(p), socketChunk)]) }

func (l *socketLink) peek(n int) ([]byte, error) {
	have := len(l.peeked)
	if cap(l.peeked) < n {
		grown := alignedBytes(min(2*n, socketChunk))
		l.peeked = append(grown[:0], l.peeked...)
	}
	got, err := tryRead(l.fd, l.peeked[have:n])
	l.peeked = l.peeked[:have+got]
	return l.peeked, err
}

func (l *socketLink) release()   { l.peeked = l.peeked[:0] }
func (l *socketLink) chunk() int { return socketChunk }

func (l *socketLink) reply(p []byte) (int, error) {
	l.release()
	return l.send(p)
}

func (l *socketLink) recvReply(p []byte) (int, error) { return l.recv(p) }

func (l *socketLink) prepareSleep(sending bool) interest {
	return interest{fd: l.fd, read: !sending, write: sending}
}

func (l *socketLink) finishSleep() {}
func (l *socketLink) close() error { return closeSocket(l.fd) }

// alignedBytes returns at least n bytes, aligned for any element type. It rounds n up to whole cache lines,
// because the allocator aligns a block of such a size.
func alignedBytes(n int) []byte { return make([]byte, (n+cacheLine-1)&^(cacheLine-1)) }
