package lower

import (
	"fmt"
	"slices"

	"github.com/gomlx/compute"
)

// A program is compiled stages, between which the host has work to do. Most have one stage.
type program []*stage

// A stage computes new values for some arrays from others.
type stage struct {
	executable    compute.Executable
	reads, writes []*array
	spent         []*array     // those that carried values here from earlier stages, and go no further
	then          func() error // the host's work, if any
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
		return s.writes[0].device.explain(err)
	}
	for i, a := range s.writes {
		a.set(out[i])
	}
	for _, a := range s.spent {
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
		for _, a := range s.spent {
			a.free()
		}
	}
}

// A builder records a program. Its methods, and those of its values, panic with a failure, which build recovers.
type builder struct {
	*device
	drafts  []*draft
	written map[*array]*value
	lastUse map[*array]*draft // of each array that carries a value between stages
}

// A draft is a stage that is not compiled yet. All stay open to the end, since a later one may need any of their values.
type draft struct {
	stage
	compute.Function
	parameters map[*array]*value
	results    []compute.Value // for writes
}

type failure struct{ error }

func must[T any](v T, err error) T {
	if err != nil {
		panic(failure{err})
	}
	return v
}

// build compiles what describe records.
func (d *device) build(describe func(*builder)) (p program, err error) {
	defer func() {
		if r := recover(); r != nil {
			f, ok := r.(failure)
			if !ok {
				panic(r)
			}
			p.close()
			p, err = nil, d.explain(f.error)
		}
	}()
	b := &builder{device: d, written: map[*array]*value{}, lastUse: map[*array]*draft{}}
	b.begin()
	describe(b)
	for a, last := range b.lastUse {
		last.spent = append(last.spent, a)
	}
	for _, draft := range b.drafts {
		s := must(draft.stage, draft.Return(draft.results, nil))
		s.executable = must(draft.Builder().Compile())
		p = append(p, &s)
	}
	return p, nil
}

func (b *builder) begin() {
	f := b.backend.Builder(fmt.Sprint("stage", len(b.drafts))).Main()
	b.drafts = append(b.drafts, &draft{Function: f, parameters: map[*array]*value{}})
}

// f returns the stage that is being recorded.
func (b *builder) f() *draft { return b.drafts[len(b.drafts)-1] }

// onHost ends the stage. The work sees what has been written so far, and later reads see what it uploads.
func (b *builder) onHost(work func() error) {
	b.f().then = work
	clear(b.written)
	b.begin()
}

func (b *builder) read(a *array) *value {
	if v := b.written[a]; v != nil {
		return v
	}
	f := b.f()
	if f.parameters[a] == nil {
		f.parameters[a] = b.value(f.Parameter(fmt.Sprint("arg", len(f.reads)), a.shape, nil))
		f.reads = append(f.reads, a)
	}
	return f.parameters[a]
}

func (b *builder) write(a *array, v *value) {
	b.f().output(a, v.here())
	b.written[a] = v
}

func (d *draft) output(a *array, v compute.Value) {
	if i := slices.Index(d.writes, a); i >= 0 {
		d.results[i] = v
		return
	}
	d.writes, d.results = append(d.writes, a), append(d.results, v)
}

// here returns the value as the current stage knows it.
func (v *value) here() compute.Value {
	b := v.b
	if v.draft == b.f() {
		return v.op
	}
	if v.carrier == nil {
		v.carrier = &array{device: b.device, shape: v.shape}
		v.draft.output(v.carrier, v.op)
	}
	b.lastUse[v.carrier] = b.f()
	return b.read(v.carrier).op
}
