package hdf5

// The types of header message that matter to a reader.
const (
	msgNil            = 0x00
	msgDataspace      = 0x01
	msgLinkInfo       = 0x02
	msgDatatype       = 0x03
	msgOldFillValue   = 0x04
	msgFillValue      = 0x05
	msgLink           = 0x06
	msgExternalFiles  = 0x07
	msgLayout         = 0x08
	msgFilterPipeline = 0x0b
	msgContinuation   = 0x10
	msgSymbolTable    = 0x11
)

// msgFlagShared marks a message whose data only says where the real message is.
const msgFlagShared = 1 << 1

// The flags of a version-2 object header.
const (
	headerChunkSizeWidth = 0b11   // log2 of the width of the field "size of chunk #0"
	headerCreationOrder  = 1 << 2 // each message has a creation order
	headerPhaseChange    = 1 << 4 // the prefix has the two attribute phase change values
	headerTimes          = 1 << 5 // the prefix has four timestamps
)

var (
	unframedHeader = blockType{name: "object header"} // any part of version 1, or a peek at version 2
	headerV2       = blockType{name: "version-2 object header", signature: "OHDR\x02", checksummed: true}
	continuationV2 = blockType{name: "object header's continuation", signature: "OCHK", checksummed: true}
)

// A message is one entry of an object header.
type message struct {
	typ    int
	shared bool // see msgFlagShared
	data   []byte
}

// An objectHeader is the messages that describe a group, a dataset or a committed (named) datatype.
type objectHeader []message

// find returns the first message of a type, or nil.
func (h objectHeader) find(typ int) *message {
	for i := range h {
		if h[i].typ == typ {
			return &h[i]
		}
	}
	return nil
}

func (h objectHeader) has(typ int) bool { return h.find(typ) != nil }

func (h objectHeader) isGroup() bool { return h.has(msgSymbolTable) || h.has(msgLinkInfo) }

func (h objectHeader) isCommittedDatatype() bool {
	return h.has(msgDatatype) && !h.has(msgDataspace) && !h.has(msgLayout)
}

// A messageFormat says how the messages of one object header are laid out. Each has a type, a size of two bytes,
// a byte of flags, some padding, and its data.
type messageFormat struct {
	typeSize     int
	padding      int       // reserved bytes in version 1, and the optional creation order in version 2
	continuation blockType // of the blocks that hold further messages
}

// prefixSize returns the bytes before a message's data.
func (m messageFormat) prefixSize() int { return m.typeSize + 2 + 1 + m.padding }

// read reads the message at c.
func (m messageFormat) read(c *cursor) message {
	typ := c.int(m.typeSize)
	size := c.int(2)
	flags := c.int(1)
	c.skip(m.padding)
	return message{typ: typ, shared: flags&msgFlagShared != 0, data: c.bytes(size)}
}

// readHeaderPrefix reads the start of the object header at an address, and returns a cursor over the messages in
// its first block. A failure is left in the cursor.
func (f *File) readHeaderPrefix(addr uint64) (cursor, messageFormat) {
	const (
		prefixSizeV1 = 12
		paddedSizeV1 = 16 // messages are aligned to 8 bytes
	)
	c := f.block(unframedHeader, addr, prefixSizeV1)
	if c.err != nil {
		return c, messageFormat{}
	}
	if version := c.b[0]; version == 1 {
		c.skip(1 + 1 + 2 + 4) // version, reserved, number of messages, reference count
		size := c.int(4)
		messages := f.block(unframedHeader, addr+paddedSizeV1, size)
		return messages, messageFormat{typeSize: 2, padding: 3, continuation: unframedHeader}
	}

	if found := c.bytes(len(headerV2.signature)); string(found) != headerV2.signature {
		return cursor{err: corrupt("there is no object header at %d", addr)}, messageFormat{}
	}
	flags := c.int(1)
	format := messageFormat{typeSize: 1, continuation: continuationV2}
	if flags&headerCreationOrder != 0 {
		format.padding = 2
	}

	// The size of the messages follows the flags and the optional fields, and is needed to find the checksum.
	sizeOffset := 1
	if flags&headerTimes != 0 {
		sizeOffset += 4 * 4
	}
	if flags&headerPhaseChange != 0 {
		sizeOffset += 2 * 2
	}
	sizeWidth := 1 << (flags & headerChunkSizeWidth)
	c = f.block(unframedHeader, addr+uint64(len(headerV2.signature)+sizeOffset), sizeWidth)
	size := c.int(sizeWidth)
	if c.err != nil {
		return c, messageFormat{}
	}

	messages := f.block(headerV2, addr, sizeOffset+sizeWidth+size)
	messages.skip(sizeOffset + sizeWidth)
	return messages, format
}

// readObjectHeader returns the messages of the object header at an address, and of all its continuation blocks.
func (f *File) readObjectHeader(addr uint64) (objectHeader, error) {
	type continuation struct {
		addr uint64
		size int
	}
	var (
		header  objectHeader
		pending []continuation
		total   uint64 // the bytes in all continuation blocks
		seen    = map[uint64]bool{}
	)
	c, format := f.readHeaderPrefix(addr)
	overhead := format.continuation.overhead()
	for {
		// A block may end with a gap that is too small for a message.
		for c.err == nil && len(c.b) >= format.prefixSize() {
			switch m := format.read(&c); m.typ {
			case msgNil:
			case msgContinuation:
				fields := f.cursor("continuation message", m.data)
				next := continuation{addr: fields.address(), size: fields.length()}
				total += uint64(next.size)
				if fields.err != nil || seen[next.addr] || next.size < overhead || total > min(f.size, maxBlockSize) {
					return nil, corrupt("the object header at %d has a cycle or a bad continuation", addr)
				}
				seen[next.addr] = true
				pending = append(pending, next)
			default:
				header = append(header, m)
			}
		}
		if c.err != nil {
			return nil, c.err
		}
		if len(pending) == 0 {
			return header, nil
		}
		c = f.block(format.continuation, pending[0].addr, pending[0].size-overhead)
		pending = pending[1:]
	}
}

// message returns a cursor over the data of a header's message, following it if it is shared. A failure, such as
// the lack of such a message, is left in the cursor.
func (f *File) message(header objectHeader, typ int, what string) cursor {
	m := header.find(typ)
	if m != nil && m.shared {
		owner, err := f.readSharedMessage(f.cursor(what, m.data))
		if err != nil {
			return cursor{f: f, what: what, err: err}
		}
		m = owner.find(typ)
	}
	if m == nil || m.shared {
		return cursor{f: f, what: what, err: corrupt("the %s is missing", what)}
	}
	return f.cursor(what, m.data)
}

// readSharedMessage returns the object header to which a shared message points.
func (f *File) readSharedMessage(c cursor) (objectHeader, error) {
	const inSharedMessageHeap = 1 // as opposed to in another object's header
	version := c.int(1)
	location := c.int(1)
	if version == 3 && location == inSharedMessageHeap {
		return nil, unsupported("a %s in the table of shared messages", c.what)
	}
	if version == 1 {
		c.skip(6 + f.lengthSize) // reserved, and the link name offset of a symbol table entry
	}
	addr := c.address()
	if c.err != nil {
		return nil, c.err
	}
	return f.readObjectHeader(addr)
}
