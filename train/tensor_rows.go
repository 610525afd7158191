package train

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/executor"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
)

// tensorRows is the source of named tensors. For a loader, it packs each sample into one row: the bytes of each input,
// and then any targets.
type tensorRows struct {
	data.Dataset[data.Tensors]
	target     target
	net        *nn.Net
	inputs     []input
	inputWords int       // in a row
	spare      sync.Pool // of *data.Tensors

	part     nn.Batch // what cut last returned, whose memory it uses again
	partRows int
	rooms    [][]byte // behind each of its inputs
}

// An input is one input of a Net, with the sizes that the data gives it.
type input struct {
	name  string
	dtype tensor.DType
	shape []int // of one row
	word  int   // where it begins in a packed row
}

func (in *input) bytes() int { return in.dtype.Size() * graph.Size(in.shape) }

// newTensorRows returns the source of a dataset that is not empty. It tries the model on the first sample.
func newTensorRows(
	ctx context.Context, m *models.Model, d data.Dataset[data.Tensors], loss nn.Loss,
) (*tensorRows, error) {
	if err := checkOutput(m, loss); err != nil {
		return nil, err
	}
	s := &tensorRows{Dataset: d, net: m.Net, target: target{loss: loss}}
	s.spare.New = func() any { return new(data.Tensors) }

	var sample data.Tensors
	first := 0
	err := d.Read(ctx, first, &sample)
	for errors.Is(err, data.ErrDamaged) && first+1 < d.Len() { // the loader decides whether it may be skipped
		first++
		err = d.Read(ctx, first, &sample)
	}
	if err == nil {
		err = s.fit(sample)
	}
	if err != nil {
		return nil, fmt.Errorf("sample %d: %w", first, err)
	}
	return s, nil
}

// fit takes the shapes of the inputs from a sample, and that of the target from the Net's output for it.
func (s *tensorRows) fit(sample data.Tensors) error {
	signature := s.net.Signature()
	for _, p := range signature.Inputs {
		if p.Name == targetName || len(p.Shape) == 0 {
			return fmt.Errorf("the model's input %q must have an axis for the batch, and not be named %q",
				p.Name, targetName)
		}
		if p.Shape[0] > 1 {
			return fmt.Errorf("the model's input %q fixes the batch at %d: export it with a free batch, or one of 1",
				p.Name, p.Shape[0])
		}
		in := input{name: p.Name, dtype: p.DType, shape: p.Shape[1:], word: s.inputWords}
		if found := sample[p.Name].Shape(); graph.Admits(in.shape, found) && graph.Size(found) > 0 {
			in.shape = found
		}
		s.inputs = append(s.inputs, in)
		s.rooms = append(s.rooms, nil)
		s.inputWords += ceilDiv(in.bytes(), 4)
	}
	if err := s.checkLayout(sample); err != nil {
		return err
	}

	row := make([]float32, s.inputWords)
	s.pack(sample, row)
	output, err := s.runAlone(s.unpack(row, 1, s.inputWords))
	if err != nil {
		return err
	}
	return s.target.fit(signature.Outputs[0].Name, output)
}

// checkLayout returns an error unless a sample has just the inputs, in their types and shapes, and a target.
func (s *tensorRows) checkLayout(sample data.Tensors) error {
	_, named := sample[targetName]
	for _, in := range s.inputs {
		t, ok := sample[in.name]
		if ok && (t.DType() != in.dtype || !t.HasShape(in.shape...)) {
			return fmt.Errorf("input %q must be %v%v, found %v", in.name, in.dtype, in.shape, t)
		}
		named = named && ok
	}
	if named && len(sample) == len(s.inputs)+1 {
		return nil
	}
	var names []string
	for _, in := range s.inputs {
		names = append(names, in.name)
	}
	return fmt.Errorf("expected the tensors %q, found %q", append(names, targetName), slices.Sorted(maps.Keys(sample)))
}

// pack copies the inputs of a sample to a row.
func (s *tensorRows) pack(sample data.Tensors, row []float32) {
	for _, in := range s.inputs {
		copy(executor.Bytes(row[in.word:]), sample[in.name].Bytes())
	}
}

// unpack returns the inputs of some packed rows, each of so many words. They are valid until the next call.
func (s *tensorRows) unpack(packed []float32, rows, rowSize int) data.Tensors {
	if s.part.Inputs == nil || rows != s.partRows {
		s.resize(rows)
	}
	for _, in := range s.inputs {
		size, dst := in.bytes(), s.part.Inputs[in.name].Bytes()
		for row := range rows {
			copy(dst[row*size:][:size], executor.Bytes(packed[row*rowSize+in.word:]))
		}
	}
	return s.part.Inputs
}

// resize makes the part's inputs tensors of so many rows.
func (s *tensorRows) resize(rows int) {
	s.part.Inputs, s.partRows = data.Tensors{}, rows
	for i, in := range s.inputs {
		if len(s.rooms[i]) < rows*in.bytes() {
			s.rooms[i] = make([]byte, rows*in.bytes())
		}
		shape := append([]int{rows}, in.shape...)
		s.part.Inputs[in.name], _ = tensor.FromBytes(in.dtype, shape, s.rooms[i][:rows*in.bytes()]) // it fits
	}
}

// runAlone returns the Net's first output for one row of inputs.
func (s *tensorRows) runAlone(inputs data.Tensors) (tensor.Tensor, error) {
	runner, err := s.net.Runner(nn.PlanConfig{Threads: 1})
	if err != nil {
		return tensor.Tensor{}, err
	}
	defer runner.Close()
	outputs, err := runner.Run(inputs)
	return outputs[s.net.Signature().Outputs[0].Name], err
}

func (s *tensorRows) RowSize() int { return s.inputWords + s.target.words() }

func (s *tensorRows) ReadRow(ctx context.Context, i int, dst []float32) (label int, err error) {
	sample := s.spare.Get().(*data.Tensors)
	defer s.spare.Put(sample)
	if err := s.Read(ctx, i, sample); err != nil {
		return 0, err
	}
	label, err = s.take(*sample, dst)
	if err != nil {
		return 0, data.Damaged(err)
	}
	return label, nil
}

// take checks a sample, and packs it into a row.
func (s *tensorRows) take(sample data.Tensors, row []float32) (label int, err error) {
	if err := s.checkLayout(sample); err != nil {
		return 0, err
	}
	s.pack(sample, row)
	for _, in := range s.inputs {
		if in.dtype != tensor.F32 {
			continue
		}
		if values := row[in.word:][:graph.Size(in.shape)]; !scores.Finite(values) {
			at := slices.IndexFunc(values, func(x float32) bool { return !isFinite(float64(x)) })
			return 0, fmt.Errorf("element %d of input %q is %v", at, in.name, values[at])
		}
	}
	return s.target.read(sample[targetName], row[s.inputWords:])
}

func (s *tensorRows) attach(l *data.Loader) {
	l.Rows = s
	if shards, ok := s.Dataset.(data.Sharded); ok {
		l.Rows = struct {
			data.Rows
			data.Sharded
		}{s, shards}
	}
}

func (s *tensorRows) inputShapes() map[string][]int {
	shapes := map[string][]int{}
	for _, in := range s.inputs {
		shapes[in.name] = in.shape
	}
	return shapes
}

// classes returns the size of a row of output. For a loss that takes no labels, ReadRow gives 0.
func (s *tensorRows) classes(*nn.Net) int { return graph.Size(s.target.shape) }

func (s *tensorRows) cut(b *data.Batch, start, end int) nn.Batch {
	rowSize := s.RowSize()
	packed := b.Input[start*rowSize : end*rowSize]
	s.unpack(packed, end-start, rowSize)
	if s.target.loss.TakesLabels() {
		s.part.Labels = b.Labels[start:end]
		return s.part
	}
	s.part.Targets = s.part.Targets[:0]
	for row := range slices.Chunk(packed, rowSize) {
		s.part.Targets = append(s.part.Targets, row[s.inputWords:]...)
	}
	return s.part
}

// blame names the sample behind an index that was out of range, such as the id of a token.
func (s *tensorRows) blame(b *data.Batch, err error) error {
	if !errors.Is(err, graph.ErrIndex) {
		return err
	}
	for row, sample := range b.Samples {
		if _, err := s.runAlone(s.cut(b, row, row+1).Inputs); err != nil {
			return fmt.Errorf("sample %d: %w", sample, err)
		}
	}
	return err
}

func (s *tensorRows) describe(ctx context.Context, set settings, dataID string) error {
	if dataID == "" {
		row := make([]float32, s.RowSize())
		for i := range min(s.Len(), 64) {
			label, err := s.ReadRow(ctx, i, row)
			if errors.Is(err, data.ErrDamaged) {
				continue
			}
			if err != nil {
				return fmt.Errorf("sample %d: %w", i, err)
			}
			dataID = digest(dataID, label, sha256.Sum256(executor.Bytes(row)))
		}
	}
	set.set("data", s.Len(), "samples", "("+digest(dataID, data.Edges(s.Dataset))+")")
	set.set("inputs", s.inputShapes())
	set.set("loss", s.target.loss)
	return nil
}
