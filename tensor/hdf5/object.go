package hdf5

// The types of header message that matter to a reader.
const (
	msgDataspace    = 0x01
	msgLinkInfo     = 0x02
	msgDatatype     = 0x03
	msgOldFill      = 0x04
	msgFill         = 0x05
	msgLink         = 0x06
	msgExternal     = 0x07
	msgLayout       = 0x08
	msgFilters      = 0x0b
	msgContinuation = 0x10
	msgSymbolTable  = 0x11
)

var (
	oldHeader    = structure{"object header", "", false}
	newHeader    = structure{"version-2 object header", "OHDR\x02", true}
	continuation = structure{"object header's continuation", "OCHK", true}
)

type message struct {
	kind   int
	shared bool // the body only says where the message is
	body   []byte
}

// An object is the header of a group, a dataset or a named type.
type object []message

func (o object) find(kind int) *message {
	for i := range o {
		if o[i].kind == kind {
			return &o[i]
		}
	}
	return nil
}

func (o object) isGroup() bool { return o.find(msgSymbolTable) != nil || o.find(msgLinkInfo) != nil }

func (o object) isNamedType() bool {
	return o.find(msgDatatype) != nil && o.find(msgDataspace) == nil && o.find(msgLayout) == nil
}

// A headerFormat says how an object's messages are framed.
type headerFormat struct {
	kindSize, padding int
	continuation      structure
	framing           int // the bytes of a continuation that are not messages
}

// firstMessages reads the start of an object's header.
func (f *File) firstMessages(at uint64) (cursor, headerFormat) {
	c := f.block(oldHeader, at, 12)
	if c.err != nil {
		return c, headerFormat{}
	}
	if c.b[0] == 1 {
		c.skip(8)
		return f.block(oldHeader, at+16, c.int(4)), headerFormat{2, 3, oldHeader, 0}
	}
	flags := int(c.b[5])
	if string(c.bytes(5)) != newHeader.magic {
		return cursor{err: corrupt("there is no object header at %d", at)}, headerFormat{}
	}
	before := 1 + flags>>5&1*16 + flags>>4&1*4 // the flags, times and limits on attributes
	width := 1 << (flags & 3)
	size := f.block(oldHeader, at+uint64(5+before), width)
	if size.err != nil {
		return size, headerFormat{}
	}
	c = f.block(newHeader, at, before+width+size.int(width))
	c.skip(before + width)
	return c, headerFormat{1, flags >> 2 & 1 * 2, continuation, 8}
}

func (f *File) object(at uint64) (object, error) {
	type extent struct {
		at   uint64
		size int
	}
	var (
		o       object
		pending []extent
		total   uint64
		seen    = map[uint64]bool{}
	)
	for c, format := f.firstMessages(at); ; pending = pending[1:] {
		for c.err == nil && len(c.b) >= format.kindSize+3+format.padding {
			kind, size, flags := c.int(format.kindSize), c.int(2), c.int(1)
			c.skip(format.padding)
			body := c.bytes(size)
			if kind == msgContinuation {
				next := f.cursor("continuation message", body)
				e := extent{next.address(), next.length()}
				if total += uint64(e.size); next.err != nil || seen[e.at] || e.size < format.framing || total > min(f.size, maxBlock) {
					return nil, corrupt("the object header at %d has a cycle or a bad continuation", at)
				}
				seen[e.at], pending = true, append(pending, e)
			} else if kind != 0 {
				o = append(o, message{kind, flags&2 != 0, body})
			}
		}
		if c.err != nil || len(pending) == 0 {
			return o, c.err
		}
		c = f.block(format.continuation, pending[0].at, pending[0].size-format.framing)
	}
}

// message returns a cursor over one of an object's messages, following it if it is shared.
func (f *File) message(o object, kind int, what string) cursor {
	fail := func(err error) cursor { return cursor{f, what, nil, err} }
	m := o.find(kind)
	if m != nil && m.shared {
		c := f.cursor(what, m.body)
		if version, place := c.int(1), c.int(1); version == 1 {
			c.skip(6 + f.lengthSize)
		} else if version == 3 && place == 1 {
			return fail(unsupported("a %s in the table of shared messages", what))
		}
		at := c.address()
		if c.err != nil {
			return c
		}
		owner, err := f.object(at)
		if err != nil {
			return fail(err)
		}
		m = owner.find(kind)
	}
	if m == nil || m.shared {
		return fail(corrupt("the %s is missing", what))
	}
	return f.cursor(what, m.body)
}
