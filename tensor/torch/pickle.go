package torch

import (
	"bufio"
	"io"
	"slices"
)

// An unpickler runs the stack machine of Python's pickle format, which Python's module pickletools documents. It
// neither recurses nor copies what the memo holds, so its time and memory are in proportion to its steps.
//
// Like the scanner's, its methods record an error rather than return it, and are harmless to call after one.
type unpickler struct {
	scanner
	stack []any
	marks []int // the height of the stack at each MARK that is still open
	memo  []any // the values that the pickle can push again, by index

	// These last from one pickle to the next.
	persistentIDs []*object // every reference to data outside the pickle
	steps         int       // towards maxSteps
	objects       int       // towards maxObjects
}

func newUnpickler(r io.Reader) *unpickler {
	return &unpickler{scanner: scanner{r: bufio.NewReader(r)}}
}

// load returns the value of the next pickle. Pickles in a row share the limits.
func (u *unpickler) load() (any, error) {
	u.stack, u.marks, u.memo = nil, nil, nil
	for {
		u.countSteps(1)
		if u.err != nil {
			return nil, u.err
		}
		op := byte(u.uint(1))
		if op == opStop {
			value := u.pop()
			return value, u.err
		}
		u.step(op)
	}
}

// countSteps adds n steps, and fails if that passes the limit.
func (u *unpickler) countSteps(n int) {
	u.steps += n
	if u.steps > maxSteps {
		u.failOverLimit(maxSteps, "steps")
	}
}

// step reads an opcode's argument, if it has one, and runs it.
func (u *unpickler) step(op byte) {
	switch op {
	case opProto:
		if version := u.uint(1); version > highestProtocol {
			u.failDamaged("protocol %d is unknown", version)
		}
	case opFrame:
		u.skip(frameLengthSize) // frames only help a reader to buffer
	case opMark:
		u.marks = append(u.marks, len(u.stack))
	case opPop:
		u.pop()
	case opPopMark:
		u.popMark()

	case opBinPut:
		u.memoPut(u.uint(1))
	case opLongBinPut:
		u.memoPut(u.uint(4))
	case opMemoize:
		u.memoPut(uint64(len(u.memo)))
	case opBinGet:
		u.memoGet(u.uint(1))
	case opLongBinGet:
		u.memoGet(u.uint(4))

	case opEmptyTuple:
		u.pushObject(tupleClass, nil)
	case opTuple1, opTuple2, opTuple3:
		n := int(op-opTuple1) + 1
		u.pushObject(tupleClass, u.popN(n))
	case opTuple:
		u.pushObject(tupleClass, u.popMark())
	case opEmptyList:
		u.pushObject(listClass, nil)
	case opEmptySet:
		u.pushObject(setClass, nil)
	case opFrozenSet:
		u.pushObject(setClass, u.popMark())
	case opEmptyDict:
		u.pushObject(dictClass, nil)
	case opAppend:
		u.addItems(u.popN(1))
	case opAppends, opAddItems:
		u.addItems(u.popMark())
	case opSetItem:
		u.addPairs(u.popN(2))
	case opSetItems:
		u.addPairs(u.popMark())

	case opGlobal:
		module := u.line()
		name := u.line()
		u.push(global{module, name})
	case opStackGlobal:
		name, _ := u.pop().(string)
		module, _ := u.pop().(string)
		u.push(global{module, name})
	case opNewObjEx:
		u.pop() // the keyword arguments
		fallthrough
	case opReduce, opNewObj:
		args := itemsOf(u.pop())
		callable := u.pop()
		u.pushCall(callable, args)
	case opObj:
		class := at(u.popMark(), 0) // the arguments above it are dropped
		u.pushCall(class, nil)
	case opBuild:
		state := u.pop()
		u.topObject().state = state
	case opBinPersID:
		id := itemsOf(u.pop())
		reference := u.pushCall(persistentLoad, id)
		u.persistentIDs = append(u.persistentIDs, reference)

	default:
		u.push(u.literal(op))
	}
}

// literal returns the value of an opcode that only pushes its argument, or a constant. Any other opcode is an error.
// Where a read is nested below, the inner one gives the length of the value.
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
		return u.opaque(8)
	case opShortBinUnicode, opShortBinString:
		return u.string(u.uint(1))
	case opBinUnicode, opBinString:
		return u.string(u.uint(4))
	case opBinUnicode8:
		return u.string(u.uint(8))
	case opShortBinBytes:
		return u.opaque(u.uint(1))
	case opBinBytes:
		return u.opaque(u.uint(4))
	case opBinBytes8, opByteArray8:
		return u.opaque(u.uint(8))
	}
	u.failDamaged("opcode %#02x is unknown", op)
	return nil
}

func (u *unpickler) push(v any) { u.stack = append(u.stack, v) }

// pushObject pushes and returns a new object with a copy of items.
func (u *unpickler) pushObject(class global, items []any) *object {
	u.objects++
	if u.objects > maxObjects {
		u.failOverLimit(maxObjects, "objects")
	}
	o := &object{class: class, items: slices.Clone(items)}
	u.push(o)
	return o
}

// pushCall pushes and returns an object that stands for the result of a call.
func (u *unpickler) pushCall(callable any, args []any) *object {
	class, _ := callable.(global)
	o := u.pushObject(class, nil)
	o.args = args
	if class != orderedDictClass {
		return o
	}

	// Python 2 passes an OrderedDict a list of its entries, where Python 3 sets them afterwards. Each counts as a
	// step, since a pickle could pass one long list again and again.
	entries := itemsOf(at(args, 0))
	u.countSteps(len(entries))
	if u.err != nil {
		return o
	}
	for _, entry := range entries {
		pair := itemsOf(entry)
		o.pairs = append(o.pairs, at(pair, 0), at(pair, 1))
	}
	return o
}

// popN removes and returns n values, none of which may lie below the last mark. The result is valid only until the
// next push.
func (u *unpickler) popN(n int) []any {
	height := len(u.stack) - n
	floor := 0
	if len(u.marks) > 0 {
		floor = u.marks[len(u.marks)-1]
	}
	if height < floor {
		u.failDamaged("a value is missing")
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
		u.failDamaged("a mark is missing")
		return nil
	}
	height := u.marks[len(u.marks)-1]
	u.marks = u.marks[:len(u.marks)-1]
	return u.popN(len(u.stack) - height)
}

// peek returns the value on top of the stack.
func (u *unpickler) peek() any {
	v := u.pop()
	u.push(v)
	return v
}

// topObject returns the object on top of the stack. If there is none, it fails and returns one to throw away.
func (u *unpickler) topObject() *object {
	o, ok := u.peek().(*object)
	if !ok {
		u.failDamaged("an object is missing")
		return new(object)
	}
	return o
}

// addItems appends to the list or set on top of the stack.
func (u *unpickler) addItems(items []any) {
	o := u.topObject()
	o.items = append(o.items, items...)
}

// addPairs appends keys and values, given in turn, to the dict on top of the stack.
func (u *unpickler) addPairs(pairs []any) {
	if len(pairs)%2 != 0 {
		u.failDamaged("a key has no value")
		return
	}
	o := u.topObject()
	o.pairs = append(o.pairs, pairs...)
}

// memoPut stores the value on top of the stack in the memo.
func (u *unpickler) memoPut(i uint64) {
	// Python hands out indexes in order, from 0 or 1, so none is ahead of the steps. That bounds the memo's size.
	if i > uint64(u.steps) {
		u.failDamaged("memo %d is out of turn", i)
		return
	}
	for uint64(len(u.memo)) <= i {
		u.memo = append(u.memo, nil)
	}
	u.memo[i] = u.peek()
}

// memoGet pushes a value from the memo.
func (u *unpickler) memoGet(i uint64) {
	if i >= uint64(len(u.memo)) {
		u.failDamaged("memo %d is missing", i)
		return
	}
	u.push(u.memo[i])
}
