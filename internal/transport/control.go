package transport

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/gaggle-ml/gaggle/tensor"
)

type frameKind uint8

const (
	frameOffer   frameKind = iota + 1 // letter number, of size bytes of dtype, waits under tag
	frameAccept                       // send letter number
	frameData                         // size bytes follow, of the oldest letter accepted
	frameTray                         // as frameData, but the bytes are in tray number
	frameEmptied                      // the oldest tray may be filled again
	frameAsk                          // how many collectives have you begun?
	frameAnswer                       // number, and they last moved bytes size milliseconds ago
	frameAbort                        // size bytes follow, which say what broke the group
	frameGoodbye                      // the sender has closed the group
)

const (
	frameSize = 32
	// maxData keeps a long message from delaying news of a failure.
	maxData   = 256 << 10
	maxReason = 4 << 10
	// maxInline is the most data that is written with its frame, in one system call.
	maxInline = 8 << 10
)

// A frame is the unit of a control connection.
type frame struct {
	kind   frameKind
	dtype  tensor.DType
	number uint64
	tag    int
	size   int
}

func (f frame) append(b []byte) []byte {
	for _, word := range [...]uint64{uint64(f.kind) | uint64(f.dtype)<<8, f.number, uint64(f.tag), uint64(f.size)} {
		b = binary.LittleEndian.AppendUint64(b, word)
	}
	return b
}

var errProtocol = errors.New("broke the protocol")

func parseFrame(b *[frameSize]byte) (frame, error) {
	le := binary.LittleEndian
	f := frame{frameKind(b[0]), tensor.DType(b[1]), le.Uint64(b[8:]), int(le.Uint64(b[16:])), int(le.Uint64(b[24:]))}
	if f.kind < frameOffer || f.kind > frameGoodbye || f.size < 0 ||
		f.kind == frameData && f.size > maxData || f.kind == frameAbort && f.size > maxReason {
		return frame{}, errProtocol
	}
	return f, nil
}

// post queues a frame for p. Mesh.mu must be held.
func (p *peer) post(f frame) {
	p.frames = append(p.frames, f)
	p.kickWriter()
}

func (p *peer) kickWriter() {
	select {
	case p.kick <- struct{}{}:
	default:
	}
}

// serve starts the goroutines of the control connections.
func (m *Mesh) serve() {
	m.serving.Add(1) // a reader may abort before the last has started
	defer m.serving.Done()
	for _, p := range m.peers {
		if p.control != nil {
			m.serving.Go(func() { m.read(p) })
			m.serving.Go(func() { m.write(p) })
		}
	}
}

// write serves p until one of the two ranks stops, and then gives up what it could not send.
func (m *Mesh) write(p *peer) {
	m.writeFrames(p)
	select {
	case <-m.broken:
	case <-p.gone:
		m.mu.Lock()
		defer m.mu.Unlock()
		m.undeliverable(p, p.sending)
	}
}

// writeFrames sends p its frames, and at last the reason for stopping. It leaves errors to the reader.
func (m *Mesh) writeFrames(p *peer) {
	var out []byte
	for {
		select {
		case <-p.kick:
		case <-p.gone:
			return
		case <-m.broken:
			_, _ = p.control.Write(farewell(*m.failure.Load()))
			return
		}
		var l *Letter
		var data, tray []byte
		out, l, data, tray = m.outgoing(p, out[:0])
		rest := data
		if tray != nil {
			rest = data[copy(tray, data):]
		} else if len(data) <= maxInline {
			out, rest = append(out, data...), nil
		}
		for _, b := range [...][]byte{out, rest} {
			if len(b) == 0 {
				continue // the peer may have hung up, having all that it needs
			}
			if _, err := p.control.Write(b); err != nil {
				return
			}
		}
		if l != nil {
			m.moved(l, &p.sending, len(data))
			p.kickWriter()
		}
	}
}

// outgoing encodes p's queued frames. If a letter is on its way, the last announces its next data,
// which belongs in tray if that is not nil.
func (m *Mesh) outgoing(p *peer, out []byte) (_ []byte, l *Letter, data, tray []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, f := range p.frames {
		out = f.append(out)
	}
	p.frames = p.frames[:0]
	if len(p.sending) == 0 {
		return out, nil, nil, nil
	}
	l = p.sending[0]
	data = l.data[l.moved:]
	switch {
	case p.outTrays == nil || len(data) <= maxInline:
		data = data[:min(len(data), maxData)]
		return frame{kind: frameData, size: len(data)}.append(out), l, data, nil
	case p.filled-p.emptied == trays:
		return out, nil, nil, nil
	}
	number := p.filled % trays
	p.filled, tray = p.filled+1, p.outTrays[number]
	data = data[:min(len(data), len(tray))]
	return frame{kind: frameTray, number: number, size: len(data)}.append(out), l, data, tray
}

func farewell(failure error) []byte {
	if failure == ErrClosed {
		return frame{kind: frameGoodbye}.append(nil)
	}
	reason := failure.Error()
	reason = reason[:min(len(reason), maxReason)]
	return append(frame{kind: frameAbort, size: len(reason)}.append(nil), reason...)
}

// read handles p's frames until there are no more, and then records its fate.
func (m *Mesh) read(p *peer) {
	err := m.readFrames(p, bufio.NewReaderSize(p.control, 1024))
	if m.failure.Load() != nil {
		return // the writer has yet to say why
	}
	fate := "closed the group"
	switch {
	case errors.Is(err, errProtocol):
		m.abortf("%s %w", m.Name(p.rank), err)
		return
	case err != nil:
		fate = "died or lost its connection"
		time.AfterFunc(deathGrace, func() { m.abortf("%s %s", m.Name(p.rank), fate) })
	}
	p.hangUp() // a rank that is leaving waits for this
	m.mu.Lock()
	defer m.mu.Unlock()
	p.fate = fate
	close(p.gone)
	m.mail.forget(p.rank)
	m.checkDeliverable()
}

// hangUp ends the control connection even if a forked child has a copy of its descriptor.
func (p *peer) hangUp() {
	if conn, ok := p.control.(interface{ CloseWrite() error }); ok {
		_ = conn.CloseWrite()
	}
	_ = p.control.Close()
}

// readFrames returns nil after p's last word.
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
			m.offered(offer{from: p.rank, frame: f})
			m.mu.Unlock()
		case frameAccept:
			err = m.accepted(p, f.number)
		case frameData, frameTray:
			err = m.receive(p, r, f)
		case frameEmptied:
			m.mu.Lock()
			p.emptied = min(p.emptied+1, p.filled)
			m.mu.Unlock()
			p.kickWriter()
		case frameAsk:
			movedAt := time.Duration(m.movedAt.Load())
			quiet := min((clock()-movedAt).Milliseconds()+1, math.MaxInt32)
			m.mu.Lock()
			p.post(frame{kind: frameAnswer, number: m.begun.Load(), size: int(quiet)})
			m.mu.Unlock()
		case frameAnswer:
			select {
			case m.answers <- answer{p.rank, f.number, time.Duration(f.size) * time.Millisecond}:
			default:
			}
		case frameAbort:
			reason := make([]byte, f.size)
			if _, err = io.ReadFull(r, reason); err == nil {
				m.abort(errors.New(string(reason)))
			}
			return err
		case frameGoodbye:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// receive puts the data that f announces straight into the letter that is arriving from p.
func (m *Mesh) receive(p *peer, r io.Reader, f frame) error {
	var l *Letter
	var space []byte
	m.mu.Lock()
	if len(p.receiving) > 0 {
		l = p.receiving[0]
		space = l.data[l.moved:]
	}
	m.mu.Unlock()
	inTray := f.kind == frameTray
	if l == nil || f.size > len(space) || inTray && (f.number >= uint64(len(p.inTrays)) || f.size > len(p.inTrays[0])) {
		return fmt.Errorf("%w: it sent data that was not asked for", errProtocol)
	}
	if inTray {
		copy(space[:f.size], p.inTrays[f.number])
		m.mu.Lock()
		p.post(frame{kind: frameEmptied})
		m.mu.Unlock()
	} else if _, err := io.ReadFull(r, space[:f.size]); err != nil {
		return err
	}
	m.moved(l, &p.receiving, f.size)
	return nil
}
