package transport

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"time"
)

// Each control connection has one goroutine that writes and one that reads. Anyone may queue a frame for the writer.
// The reader never writes, and neither holds Mesh.mu during I/O, so two ranks cannot block each other with full
// sockets. The writer sends a long message a chunk at a time, and puts the queued frames before each chunk.

// maxInline is the most data that is written together with its frame, in one system call.
const maxInline = 8 << 10

// serve starts the goroutines of the control connections.
func (m *Mesh) serve() {
	m.serving.Add(1) // a reader may abort, and so wait on serving, before the last goroutine has started
	defer m.serving.Done()
	for _, p := range m.peers {
		if p.control != nil {
			m.serving.Go(func() { m.runReader(p) })
			m.serving.Go(func() { m.runWriter(p) })
		}
	}
}

// queueFrame gives a frame to p's writer. Mesh.mu must be held.
func (p *peer) queueFrame(f frame) {
	p.frames = append(p.frames, f)
	p.wakeWriter()
}

func (p *peer) wakeWriter() {
	select {
	case p.wake <- struct{}{}:
	default:
	}
}

// closeControl ends the control connection even if a forked child has a copy of its descriptor.
func (p *peer) closeControl() {
	if conn, ok := p.control.(interface{ CloseWrite() error }); ok {
		_ = conn.CloseWrite()
	}
	_ = p.control.Close()
}

// runWriter writes to p until one of the two ranks stops. If p went with a message unsent, it breaks the mesh.
func (m *Mesh) runWriter(p *peer) {
	m.writeFrames(p)
	select {
	case <-m.broken:
	case <-p.gone:
		m.mu.Lock()
		defer m.mu.Unlock()
		if len(p.sending) > 0 {
			m.abortUndeliverable(p, p.sending[0])
		}
	}
}

// writeFrames sends p its frames and messages, and the last frame once the mesh breaks.
// If a write fails it just returns: the reader sees the connection end too, and reports that.
func (m *Mesh) writeFrames(p *peer) {
	var frames []byte
	for {
		select {
		case <-p.wake:
		case <-p.gone:
			return
		case <-m.broken:
			p.sendLastFrame(*m.failure.Load())
			return
		}

		var next outgoingChunk
		frames, next = m.encodeOutgoing(p, frames[:0])
		var separate []byte // data that gets a write of its own
		switch {
		case next.staging != nil:
			copy(next.staging, next.data)
		case len(next.data) <= maxInline:
			frames = append(frames, next.data...)
		default:
			separate = next.data
		}

		for _, b := range [...][]byte{frames, separate} {
			if len(b) == 0 {
				continue // even an empty write fails if the peer, having all that it needs, has closed its end
			}
			if _, err := p.control.Write(b); err != nil {
				return
			}
		}
		if next.message != nil {
			m.recordMoved(next.message, &p.sending, len(next.data))
			p.wakeWriter() // for the next chunk
		}
	}
}

// sendLastFrame tells p why this rank stops. Its time starts here and not at the failure: on a crowded host a
// rank may go seconds without a core, and its peers would take its silence for a death.
func (p *peer) sendLastFrame(failure error) {
	last := lastFrame(failure)
	_ = p.control.SetWriteDeadline(time.Now().Add(writeTimeout(failure)))
	_, _ = p.control.Write(last)
}

// An outgoingChunk is the next bytes of a message that is being sent. Its zero value stands for none.
type outgoingChunk struct {
	message *Message
	data    []byte
	staging []byte // the shared buffer into which to copy data, or nil to write data to the connection
}

// encodeOutgoing appends p's queued frames to b. If a chunk of a message can be sent, it returns that chunk,
// and appends the frame that announces it.
func (m *Mesh) encodeOutgoing(p *peer, b []byte) ([]byte, outgoingChunk) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, f := range p.frames {
		b = f.append(b)
	}
	p.frames = p.frames[:0]
	if len(p.sending) == 0 {
		return b, outgoingChunk{}
	}

	msg := p.sending[0]
	data := msg.data[msg.moved:]
	if p.outStaging == nil || len(data) <= maxInline {
		data = data[:min(len(data), maxData)]
		b = frame{kind: frameData, size: len(data)}.append(b)
		return b, outgoingChunk{message: msg, data: data}
	}

	if p.filled-p.drained == stagingBuffers {
		return b, outgoingChunk{} // the next frameDrained wakes the writer
	}
	index := p.filled % stagingBuffers
	p.filled++
	staging := p.outStaging[index]
	data = data[:min(len(data), len(staging))]
	b = frame{kind: frameStaged, number: index, size: len(data)}.append(b)
	return b, outgoingChunk{message: msg, data: data, staging: staging}
}

// runReader handles p's frames until there are no more, and then records how p went.
func (m *Mesh) runReader(p *peer) {
	err := m.readFrames(p, bufio.NewReaderSize(p.control, 1024))
	if m.failure.Load() != nil {
		return // leave the connection open, since the writer may have yet to send the failure
	}

	reason := "closed the group"
	switch {
	case errors.Is(err, errProtocol):
		m.abortf("%s %w", m.Name(p.rank), err)
		return
	case err != nil:
		reason = "died or lost its connection"
		time.AfterFunc(deathGrace, func() { m.abortf("%s %s", m.Name(p.rank), reason) })
	}
	p.closeControl() // a rank that is leaving waits for this

	m.mu.Lock()
	defer m.mu.Unlock()
	p.exitReason = reason
	close(p.gone)
	m.mailbox.dropOffersFrom(p.rank)
	m.checkDeliverable()
}

// readFrames handles the frames that p sends through r. It returns nil after a goodbye or an abort.
func (m *Mesh) readFrames(p *peer, r io.Reader) error {
	var b [frameSize]byte
	for {
		if _, err := io.ReadFull(r, b[:]); err != nil {
			return err
		}
		f, err := parseFrame(&b)
		if err != nil {
			return err
		}

		switch f.kind {
		case frameOffer:
			m.mu.Lock()
			m.handleOffer(offer{from: p.rank, frame: f})
			m.mu.Unlock()
		case frameAccept:
			err = m.handleAccept(p, f.number)
		case frameData, frameStaged:
			err = m.receiveChunk(p, r, f)
		case frameDrained:
			m.mu.Lock()
			p.drained = min(p.drained+1, p.filled)
			m.mu.Unlock()
			p.wakeWriter()
		case frameQuery:
			m.sendReport(p)
		case frameReport:
			m.receiveReport(p, f)
		case frameAbort:
			return m.receiveAbort(r, f)
		case frameGoodbye:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// receiveAbort breaks the mesh with the failure that follows f.
func (m *Mesh) receiveAbort(r io.Reader, f frame) error {
	reason := make([]byte, f.size)
	if _, err := io.ReadFull(r, reason); err != nil {
		return err
	}
	m.abort(errors.New(string(reason)))
	return nil
}

// receiveChunk puts the data that f announces straight into the message that is arriving from p.
func (m *Mesh) receiveChunk(p *peer, r io.Reader, f frame) error {
	var msg *Message
	var space []byte
	m.mu.Lock()
	if len(p.receiving) > 0 {
		msg = p.receiving[0]
		space = msg.data[msg.moved:]
	}
	m.mu.Unlock()

	staged := f.kind == frameStaged
	outsideStaging := staged && (f.number >= uint64(len(p.inStaging)) || f.size > len(p.inStaging[0]))
	if msg == nil || f.size > len(space) || outsideStaging {
		return fmt.Errorf("%w: it sent data that was not asked for", errProtocol)
	}

	if staged {
		copy(space[:f.size], p.inStaging[f.number])
		m.mu.Lock()
		p.queueFrame(frame{kind: frameDrained})
		m.mu.Unlock()
	} else if _, err := io.ReadFull(r, space[:f.size]); err != nil {
		return err
	}
	m.recordMoved(msg, &p.receiving, f.size)
	return nil
}
