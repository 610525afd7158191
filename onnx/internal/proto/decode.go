package proto

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
)

// Two bytes of a file can stand for a struct of hundreds, or for one more call on the stack.
const (
	maxItems = 1 << 22 // messages and strings in lists
	maxDepth = 64      // messages within messages
)

// Decode fills a message from data, which it changes. Fields of type []byte share data, and nothing else does.
func Decode[M any](data []byte, message *M) error {
	var d decoder
	return d.message(data, reflect.ValueOf(message).Elem())
}

type decoder struct{ items, depth int }

// A layout relates the fields of a struct to their numbers.
type layout struct {
	numbers []protowire.Number
	fields  map[protowire.Number]int
}

var layouts sync.Map // from reflect.Type to layout

func layoutOf(t reflect.Type) layout {
	if known, ok := layouts.Load(t); ok {
		return known.(layout)
	}
	l := layout{fields: map[protowire.Number]int{}}
	for i := range t.NumField() {
		number, _ := strconv.Atoi(t.Field(i).Tag.Get("proto"))
		l.numbers = append(l.numbers, protowire.Number(number))
		l.fields[protowire.Number(number)] = i
	}
	layouts.Store(t, l)
	return l
}

// wireType returns how one value of a type is written.
func wireType(t reflect.Type) protowire.Type {
	switch t.Kind() {
	case reflect.Int64:
		return protowire.VarintType
	case reflect.Float32:
		return protowire.Fixed32Type
	case reflect.Float64:
		return protowire.Fixed64Type
	}
	return protowire.BytesType
}

// isList reports whether a type is that of a repeated field.
func isList(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() != reflect.Uint8
}

func (d *decoder) message(data []byte, v reflect.Value) error {
	d.depth++
	defer func() { d.depth-- }()
	if d.depth > maxDepth {
		return fmt.Errorf("messages are nested over %d deep", maxDepth)
	}
	fields := layoutOf(v.Type()).fields
	for len(data) > 0 {
		number, wire, size := protowire.ConsumeField(data)
		if size < 0 {
			return fmt.Errorf("in a message of type %s: %w", v.Type().Name(), protowire.ParseError(size))
		}
		if i, known := fields[number]; known {
			_, _, tag := protowire.ConsumeTag(data)
			if err := d.field(data[tag:size], wire, v.Field(i)); err != nil {
				return err
			}
		}
		data = data[size:]
	}
	return nil
}

// field sets v from one occurrence of its field, or appends to it.
func (d *decoder) field(data []byte, wire protowire.Type, v reflect.Value) error {
	if v.Kind() == reflect.Pointer {
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = v.Elem()
	}
	if isList(v.Type()) {
		return d.list(data, wire, v)
	}
	if wire != wireType(v.Type()) {
		return fmt.Errorf("a field of type %v has the wire type %d", v.Type(), wire)
	}
	if wire != protowire.BytesType {
		setNumber(v, data)
		return nil
	}
	content, _ := protowire.ConsumeBytes(data)
	switch v.Kind() {
	case reflect.String:
		v.SetString(string(content))
	case reflect.Slice:
		v.SetBytes(align(data, len(data)-len(content)))
	default:
		return d.message(content, v)
	}
	return nil
}

// align returns data[start:]. If there is room before it, it moves those bytes to where float32s can lie, which saves
// a copy of every weight. The length that precedes 16 KiB or more leaves enough room.
func align(data []byte, start int) []byte {
	content := data[start:]
	excess := int(reflect.ValueOf(content).Pointer() % 4)
	if excess == 0 || excess > start {
		return content
	}
	moved := data[start-excess:][:len(content)]
	copy(moved, content)
	return moved
}

// list appends one element to v, or a packed run of numbers.
func (d *decoder) list(data []byte, wire protowire.Type, v reflect.Value) error {
	element := wireType(v.Type().Elem())
	if element == protowire.BytesType {
		d.items++
		if d.items > maxItems {
			return fmt.Errorf("there are over %d nodes, names and other items", maxItems)
		}
	}
	if element == protowire.BytesType || wire != protowire.BytesType {
		return d.field(data, wire, extend(v))
	}
	run, _ := protowire.ConsumeBytes(data)
	if element != protowire.VarintType {
		v.Grow(len(run) / int(v.Type().Elem().Size()))
	}
	for len(run) > 0 {
		size := setNumber(extend(v), run)
		if size < 0 {
			return fmt.Errorf("in a list of numbers: %w", protowire.ParseError(size))
		}
		run = run[size:]
	}
	return nil
}

// extend appends a zero to a slice, and returns it.
func extend(v reflect.Value) reflect.Value {
	v.Grow(1)
	v.SetLen(v.Len() + 1)
	return v.Index(v.Len() - 1)
}

// setNumber sets v from the start of data, and returns the bytes that it took, or protowire's code for an error.
func setNumber(v reflect.Value, data []byte) int {
	switch v.Kind() {
	case reflect.Float32:
		bits, size := protowire.ConsumeFixed32(data)
		v.SetFloat(float64(math.Float32frombits(bits)))
		return size
	case reflect.Float64:
		bits, size := protowire.ConsumeFixed64(data)
		v.SetFloat(math.Float64frombits(bits))
		return size
	}
	bits, size := protowire.ConsumeVarint(data)
	v.SetInt(int64(bits))
	return size
}
