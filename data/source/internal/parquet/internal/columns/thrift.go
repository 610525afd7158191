package columns

import (
	"errors"
	"fmt"

	"github.com/parquet-go/parquet-go/encoding/thrift"
)

// maxListSize bounds the lists of a footer, and so the columns and the row groups of a file.
const maxListSize = 1 << 18

// decodeThrift decodes the structure that b begins with, and returns its length. The result may share b's memory.
func decodeThrift(b []byte, dst any) (int, error) {
	r := new(thrift.CompactProtocol).NewReaderFromBytes(b)
	if err := checkThrift(r, thrift.STRUCT, 0); err != nil {
		return 0, err
	}
	length := r.BytesRead()
	r.ResetBytes(b[:length])
	return length, thrift.NewDecoder(r).Decode(dst)
}

// checkThrift passes over a value, and refuses one that would exhaust the decoder's stack or memory.
func checkThrift(r thrift.Reader, t thrift.Type, depth int) (err error) {
	if depth > maxNesting {
		return errors.New("it is nested too deeply")
	}
	switch t {
	case thrift.TRUE, thrift.FALSE, thrift.I8:
		_, err = r.ReadInt8()
	case thrift.I16, thrift.I32, thrift.I64:
		_, err = r.ReadInt64()
	case thrift.DOUBLE:
		_, err = r.ReadFloat64()
	case thrift.BINARY:
		_, err = r.ReadBytes()
	case thrift.LIST:
		err = checkList(r, depth)
	case thrift.STRUCT:
		err = checkStruct(r, depth)
	default:
		err = fmt.Errorf("it has a value of type %d", t)
	}
	return err
}

func checkList(r thrift.Reader, depth int) error {
	list, err := r.ReadList()
	if list.Size > maxListSize {
		return fmt.Errorf("it has a list of %d items, and the limit is %d", list.Size, maxListSize)
	}
	for i := int32(0); i < list.Size && err == nil; i++ {
		err = checkThrift(r, list.Type, depth+1)
	}
	return err
}

func checkStruct(r thrift.Reader, depth int) error {
	for {
		field, err := r.ReadField()
		if err != nil || field.Type == thrift.STOP {
			return err
		}
		if field.Type == thrift.TRUE || field.Type == thrift.FALSE {
			continue // a field's type is its value
		}
		if err := checkThrift(r, field.Type, depth+1); err != nil {
			return err
		}
	}
}
