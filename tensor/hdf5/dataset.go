package hdf5

import "github.com/gaggle-ml/gaggle/tensor"

// maxRank is the most dimensions that the HDF5 library allows.
const maxRank = 32

// readMessages fills in an array from its object header. After a failure, the type and shape are still set if they
// are known, so that File.List can report them.
func (a *Array) readMessages(header objectHeader) error {
	f := a.f
	datatypeErr := a.readDatatype(f.message(header, msgDatatype, "datatype message"))
	dataspaceErr := a.readDataspace(f.message(header, msgDataspace, "dataspace message"))
	if datatypeErr != nil {
		return datatypeErr
	}
	if dataspaceErr != nil {
		return dataspaceErr
	}

	// An array of no rows is empty however large a row is, so both sizes need checking.
	rowShape := a.shape[min(1, len(a.shape)):]
	size, sizeErr := tensor.ByteSize(a.dtype, a.shape)
	rowBytes, rowErr := tensor.ByteSize(a.dtype, rowShape)
	if sizeErr != nil || rowErr != nil {
		return corrupt("the shape %v is too large", a.shape)
	}
	a.rowBytes = rowBytes

	if header.has(msgExternalFiles) {
		return unsupported("storage in external files")
	}
	if err := a.readLayout(f.message(header, msgLayout, "layout message"), size); err != nil {
		return err
	}
	if a.class == chunkedLayout && header.has(msgFilterPipeline) {
		filters, err := readFilterPipeline(f.message(header, msgFilterPipeline, "filter message"))
		if err != nil {
			return err
		}
		a.filters = filters
	}
	return a.readFillValue(header)
}

// readDataspace sets the shape and the maximum shape from a dataspace message.
func (a *Array) readDataspace(c cursor) error {
	const (
		hasMaxShape   = 1 << 0 // a flag
		nullDataspace = 2      // a type, as opposed to scalar and simple
	)
	version := c.int(1)
	rank := c.int(1)
	flags := c.int(1)
	typ := c.int(1) // reserved in version 1
	switch {
	case c.err != nil:
		return c.err
	case version != 1 && version != 2:
		return unsupported("dataspace version %d", version)
	case rank > maxRank:
		return corrupt("an array claims %d dimensions", rank)
	case version == 2 && typ == nullDataspace:
		return unsupported("a null dataspace (h5py.Empty)")
	}
	if version == 1 {
		c.skip(4) // reserved
	}

	shape := make([]int, rank)
	a.maxShape = make([]uint64, rank)
	for d := range shape {
		size := c.uint(a.f.lengthSize)
		shape[d] = int(size)
		a.maxShape[d] = size
	}
	for d, size := range shape {
		if flags&hasMaxShape != 0 {
			a.maxShape[d] = c.optional(a.f.lengthSize)
		}
		if c.err != nil {
			return c.err
		}
		if size < 0 || size > maxProduct || uint64(size) > a.maxShape[d] {
			return corrupt("dimension %d has length %d, beyond its limit", d, uint64(size))
		}
	}
	a.shape = shape
	return c.err
}

// readFillValue finds the value of elements that were never written. A header need not have one.
func (a *Array) readFillValue(header objectHeader) error {
	var c cursor
	switch {
	case header.has(msgFillValue):
		c = a.f.message(header, msgFillValue, "fill value message")
		if !readFillValuePrefix(&c) {
			return c.err
		}
	case header.has(msgOldFillValue):
		c = a.f.message(header, msgOldFillValue, "fill value message")
	default:
		return nil
	}

	size := c.int(4)
	a.fillValue = c.bytes(size)
	if c.err != nil {
		return c.err
	}
	if size != 0 && size != a.dtype.Size() {
		return corrupt("a fill value of %d bytes does not suit %v", size, a.dtype)
	}
	return nil
}

// readFillValuePrefix reads a fill value message up to the value's size, and reports whether there is a value to use.
func readFillValuePrefix(c *cursor) bool {
	const (
		writeNever = 1 // a "fill value write time"

		// Version 3 packs its fields into one byte of flags.
		writeTimeShift = 2
		writeTimeMask  = 0b11
		valueDefined   = 1 << 5
	)
	var writeTime int
	var defined bool
	if version := c.int(1); version < 3 {
		c.skip(1) // space allocation time
		writeTime = c.int(1)
		defined = c.int(1) != 0
	} else {
		flags := c.int(1)
		writeTime = flags >> writeTimeShift & writeTimeMask
		defined = flags&valueDefined != 0
	}
	return defined && writeTime != writeNever
}
