package proto

import (
	"math"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
)

// Encode returns a message's bytes, as pieces to be written in order, and their total size.
// The pieces share the fields of type []byte, so that no weight is copied.
func Encode[M any](message *M) (pieces [][]byte, size int) {
	var e encoder
	e.message(reflect.ValueOf(message).Elem())
	return e.pieces, e.size
}

type encoder struct {
	pieces [][]byte
	size   int
}

func (e *encoder) add(pieces ...[]byte) {
	for _, piece := range pieces {
		e.pieces = append(e.pieces, piece)
		e.size += len(piece)
	}
}

func (e *encoder) message(v reflect.Value) {
	for i, number := range layoutOf(v.Type()).numbers {
		field := v.Field(i)
		switch {
		case field.IsZero():
		case isList(field.Type()):
			for _, element := range field.Seq2() {
				e.field(number, element)
			}
		default:
			e.field(number, reflect.Indirect(field))
		}
	}
}

func (e *encoder) field(number protowire.Number, v reflect.Value) {
	tag := protowire.AppendTag(nil, number, wireType(v.Type()))
	switch v.Kind() {
	case reflect.Int64:
		e.add(protowire.AppendVarint(tag, uint64(v.Int())))
	case reflect.Float32:
		e.add(protowire.AppendFixed32(tag, math.Float32bits(float32(v.Float()))))
	case reflect.Float64:
		e.add(protowire.AppendFixed64(tag, math.Float64bits(v.Float())))
	case reflect.String:
		e.add(protowire.AppendString(tag, v.String()))
	case reflect.Slice:
		e.add(protowire.AppendVarint(tag, uint64(v.Len())), v.Bytes())
	default:
		var inner encoder
		inner.message(v)
		e.add(protowire.AppendVarint(tag, uint64(inner.size)))
		e.add(inner.pieces...)
	}
}
