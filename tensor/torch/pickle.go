package torch

import (
	"bufio"
	"io"
	"slices"
)

// An unpickler runs the stack machine of Python's pickle format. It neither recurses nor copies what the memo
// holds, so its time and memory are in proportion to its steps.
type unpickler struct {
	scanner
	stack, memo    []any
	marks          []int     // heights of the stack
	persistent     []*object // every reference to outside data
	steps, objects int
}

func newUnpickler(r io.Reader) *unpickler {
	return &unpickler{scanner: scanner{r: bufio.NewReader(r)}}
}

// load returns the value of the next pickle. Pickles in a row share the limits.
func (u *unpickler) load() (any, error) {
	u.stack, u.memo, u.marks = nil, nil, nil
	for u.spend(1) {
		op := byte(u.uint(1))
		if op == opStop {
			value := u.pop()
			return value, u.err
		}
		u.step(op)
	}
	return nil, u.err
}

// spend counts steps, and reports whether the work may go on.
func (u *unpickler) spend(steps int) bool {
	if u.steps += steps; u.steps > maxSteps {
		u.exceeded(maxSteps, "steps")
	}
	return u.err == nil
}

func (u *unpickler) step(op byte) {
	switch op {
	case opProto:
		if version := u.uint(1); version > 5 {
			u.damaged("protocol %d is unknown", version)
		}
	case opFrame:
		u.skip(8)
	case opMark:
		u.marks = append(u.marks, len(u.stack))
	case opPop:
		u.pop()
	case opPopMark:
		u.popMark()

	case opBinPut:
		u.put(u.uint(1))
	case opLongBinPut:
		u.put(u.uint(4))
	case opMemoize:
		u.put(uint64(len(u.memo)))
	case opBinGet:
		u.get(u.uint(1))
	case opLongBinGet:
		u.get(u.uint(4))

	case opEmptyTuple:
		u.pushContainer(tupleClass, nil)
	case opTuple1, opTuple2, opTuple3:
		u.pushContainer(tupleClass, u.popN(int(op-opTuple1)+1))
	case opTuple:
		u.pushContainer(tupleClass, u.popMark())
	case opEmptyList:
		u.pushContainer(listClass, nil)
	case opEmptySet:
		u.pushContainer(setClass, nil)
	case opFrozenSet:
		u.pushContainer(setClass, u.popMark())
	case opEmptyDict:
		u.pushContainer(dictClass, nil)
	case opAppend:
		u.addItems(u.popN(1))
	case opAppends, opAddItems:
		u.addItems(u.popMark())
	case opSetItem:
		u.addPairs(u.popN(2))
	case opSetItems:
		u.addPairs(u.popMark())

	case opGlobal:
		u.push(global{u.line(), u.line()})
	case opStackGlobal:
		name, _ := u.pop().(string)
		module, _ := u.pop().(string)
		u.push(global{module, name})
	case opNewObjEx:
		u.pop() // the keyword arguments
		fallthrough
	case opReduce, opNewObj:
		args := itemsOf(u.pop())
		u.pushCall(u.pop(), args)
	case opObj:
		u.pushCall(at(u.popMark(), 0), nil)
	case opBuild:
		state := u.pop()
		u.top().state = state
	case opBinPersID:
		u.persistent = append(u.persistent, u.pushCall(persistentID, itemsOf(u.pop())))

	default:
		u.push(u.literal(op))
	}
}

func (u *unpickler) literal(op byte) any {
	switch op {
	case opNone:
		return nil
	case opNewTrue, opNewFalse:
		return op == opNewTrue
	case opInt:
		return u.decimal()
	case opBinInt1:
		return int(u.uint(1))
	case opBinInt2:
		return int(u.uint(2))
	case opBinInt:
		return u.int(4)
	case opLong1:
		return u.int(u.uint(1))
	case opLong4:
		return u.int(u.uint(4))
	case opBinFloat:
		return u.inert(8)
	case opShortBinUnicode, opShortBinString:
		return u.string(u.uint(1))
	case opBinUnicode, opBinString:
		return u.string(u.uint(4))
	case opBinUnicode8:
		return u.string(u.uint(8))
	case opShortBinBytes:
		return u.inert(u.uint(1))
	case opBinBytes:
		return u.inert(u.uint(4))
	case opBinBytes8, opByteArray8:
		return u.inert(u.uint(8))
	}
	u.damaged("opcode %#02x is unknown", op)
	return nil
}

func (u *unpickler) push(v any) { u.stack = append(u.stack, v) }

func (u *unpickler) pushContainer(class global, items []any) *object {
	if u.objects++; u.objects > maxObjects {
		u.exceeded(maxObjects, "objects")
	}
	o := &object{class: class, items: slices.Clone(items)}
	u.push(o)
	return o
}

func (u *unpickler) pushCall(callee any, args []any) *object {
	class, _ := callee.(global)
	o := u.pushContainer(class, nil)
	o.args = args
	// Python 2 passes an OrderedDict its entries, where Python 3 sets them afterwards.
	if entries := itemsOf(at(args, 0)); class == orderedDict && u.spend(len(entries)) {
		for _, entry := range entries {
			o.pairs = append(o.pairs, at(itemsOf(entry), 0), at(itemsOf(entry), 1))
		}
	}
	return o
}

// popN removes n values, which last until the next push.
func (u *unpickler) popN(n int) []any {
	height := len(u.stack) - n
	if height < 0 || len(u.marks) > 0 && height < u.marks[len(u.marks)-1] {
		u.damaged("a value is missing")
		return nil
	}
	values := u.stack[height:]
	u.stack = u.stack[:height]
	return values
}

func (u *unpickler) pop() any { return at(u.popN(1), 0) }

// popMark removes the last mark, and returns the values above it.
func (u *unpickler) popMark() []any {
	if len(u.marks) == 0 {
		u.damaged("a mark is missing")
		return nil
	}
	height := u.marks[len(u.marks)-1]
	u.marks = u.marks[:len(u.marks)-1]
	return u.popN(len(u.stack) - height)
}

func (u *unpickler) peek() any {
	v := u.pop()
	u.push(v)
	return v
}

// top returns the object on top of the stack, or after an error a spare one.
func (u *unpickler) top() *object {
	o, ok := u.peek().(*object)
	if !ok {
		u.damaged("an object is missing")
		return new(object)
	}
	return o
}

func (u *unpickler) addItems(items []any) {
	o := u.top()
	o.items = append(o.items, items...)
}

func (u *unpickler) addPairs(pairs []any) {
	if len(pairs)%2 != 0 {
		u.damaged("a key has no value")
		return
	}
	o := u.top()
	o.pairs = append(o.pairs, pairs...)
}

func (u *unpickler) put(i uint64) {
	// Python counts from 0 or 1, so an index never runs ahead of the steps.
	if i > uint64(u.steps) {
		u.damaged("memo %d is out of turn", i)
		return
	}
	for uint64(len(u.memo)) <= i {
		u.memo = append(u.memo, nil)
	}
	u.memo[i] = u.peek()
}

func (u *unpickler) get(i uint64) {
	if i >= uint64(len(u.memo)) {
		u.damaged("memo %d is missing", i)
		return
	}
	u.push(u.memo[i])
}
