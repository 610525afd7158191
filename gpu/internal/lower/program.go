package lower

import (
	"fmt"
	"slices"

	"github.com/gomlx/compute"
)

// A program is a list of compiled stages. Most have one. Synchronised batch norm needs more, since the host must sum
// its statistics over the ranks between them.
type program []*stage

// A stage computes new values for some arrays from others.
type stage struct {
	executable    compute.Executable
	reads, writes []*array
	lastReads     []*array     // spills of earlier stages that no later one reads, to free after this one
	then          func() error // the host's work after this stage, if any
}

func (p program) run() error {
	for _, s := range p {
		if err := s.run(); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) run() error {
	in := make([]compute.Buffer, len(s.reads))
	for i, a := range s.reads {
		if a.buffer == nil {
			if err := a.upload(make([]float32, a.shape.Size())); err != nil {
				return err
			}
		}
		in[i] = a.buffer
	}
	out, err := s.executable.Execute(in, nil, 0)
	if err != nil {
		return s.writes[0].device.wrapError(err)
	}
	for i, a := range s.writes {
		a.set(out[i])
	}
	for _, a := range s.lastReads {
		a.free()
	}
	if s.then == nil {
		return nil
	}
	return s.then()
}

func (p program) close() {
	for _, s := range p {
		s.executable.Finalize()
		for _, a := range s.lastReads {
			a.free()
		}
	}
}

// A builder records a program. Its methods, and those of its values, panic with a buildError, which build recovers.
// So the code that lowers a graph reads as formulas, with no error checks.
type builder struct {
	*device
	drafts  []*draft
	written map[*array]*value // in the current stage
	lastUse map[*array]*draft // the last stage that reads each spill
}

// A draft is a stage that is not compiled yet.
// All stay open to the end, since a later one may need any of their values as an extra result.
type draft struct {
	stage
	compute.Function
	parameters map[*array]*value // one for each of reads
	results    []compute.Value   // one for each of writes
}

// A buildError is the panic with which recording a program fails.
type buildError struct{ error }

func must[T any](v T, err error) T {
	if err != nil {
		panic(buildError{err})
	}
	return v
}

// build compiles what describe records.
func (d *device) build(describe func(*builder)) (p program, err error) {
	defer func() {
		if r := recover(); r != nil {
			f, ok := r.(buildError)
			if !ok {
				panic(r)
			}
			p.close()
			p, err = nil, d.wrapError(f.error)
		}
	}()

	b := &builder{device: d, written: map[*array]*value{}, lastUse: map[*array]*draft{}}
	b.begin()
	describe(b)

	for a, last := range b.lastUse {
		last.lastReads = append(last.lastReads, a)
	}
	for _, draft := range b.drafts {
		if err := draft.Return(draft.results, nil); err != nil {
			panic(buildError{err})
		}
		s := draft.stage
		s.executable = must(draft.Builder().Compile())
		p = append(p, &s)
	}
	return p, nil
}

// begin starts a stage.
func (b *builder) begin() {
	f := b.backend.Builder(fmt.Sprint("stage", len(b.drafts))).Main()
	b.drafts = append(b.drafts, &draft{Function: f, parameters: map[*array]*value{}})
}

// current returns the stage that is being recorded.
func (b *builder) current() *draft { return b.drafts[len(b.drafts)-1] }

// onHost ends the stage. The work sees what has been written so far, and later reads see what it uploads.
func (b *builder) onHost(work func() error) {
	b.current().then = work
	clear(b.written)
	b.begin()
}

// read returns an array's value: what this stage last wrote to it, or else a parameter of the stage.
func (b *builder) read(a *array) *value {
	if v := b.written[a]; v != nil {
		return v
	}
	f := b.current()
	if f.parameters[a] == nil {
		f.parameters[a] = b.value(f.Parameter(fmt.Sprint("arg", len(f.reads)), a.shape, nil))
		f.reads = append(f.reads, a)
	}
	return f.parameters[a]
}

// write makes v the new value of an array.
func (b *builder) write(a *array, v *value) {
	b.current().output(a, v.operand())
	b.written[a] = v
}

// output makes v the result of the stage that goes to an array, in place of any earlier one.
func (d *draft) output(a *array, v compute.Value) {
	if i := slices.Index(d.writes, a); i >= 0 {
		d.results[i] = v
		return
	}
	d.writes = append(d.writes, a)
	d.results = append(d.results, v)
}

// operand returns v in a form that the current stage can use. A value from an earlier stage is spilled: it becomes
// a result of that stage, stays on the device in an array, and is a parameter of this one.
func (v *value) operand() compute.Value {
	b := v.b
	if v.draft == b.current() {
		return v.op
	}
	if v.spill == nil {
		v.spill = &array{device: b.device, shape: v.shape}
		v.draft.output(v.spill, v.op)
	}
	b.lastUse[v.spill] = b.current()
	return b.read(v.spill).op
}
