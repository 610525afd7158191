package train

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

// A checkpoint is a safetensors file with these names in it.
const (
	checkpointFormat = 1

	weightPrefix, optimizerPrefix = "model.", "optimizer."
	recordName, checksumName      = "record", "sha256" // bytes: JSON, and the checksum of all the others
)

// A record is the part of a checkpoint that is not arrays.
type record struct {
	Format   int      `json:"format"`
	Settings settings `json:"settings"`
	Position position `json:"position"`
	Metrics  int64    `json:"metrics"` // the bytes of the metrics file that it accounts for

	// Reduce is that of the model's Preprocess. It is not among the settings: a run that began without it goes on so.
	Reduce bool `json:"reduce,omitempty"`

	// Provisional marks a checkpoint that a damaged sample caused, before the run had any other. The usual cure is to
	// remove the sample, so this one gives way to a run on other data.
	Provisional bool `json:"provisional,omitempty"`
}

// A checkpoint is all that a run resumes from.
type checkpoint struct {
	record
	weights   map[string]tensor.Tensor
	optimizer map[string]tensor.Tensor // its state; empty before the first step
}

// checksum covers the name, type, shape and content of each tensor.
func checksum(tensors map[string]tensor.Tensor) []byte {
	h := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		h.Write(fmt.Appendln(nil, name, tensors[name].DType(), tensors[name].Shape()))
		h.Write(tensors[name].Bytes())
	}
	return h.Sum(nil)
}

// write writes the checkpoint's file.
func (c *checkpoint) write(w io.Writer) error {
	text, err := json.Marshal(c.record)
	if err != nil {
		return err
	}
	all := map[string]tensor.Tensor{recordName: tensor.Of(text)}
	for name, t := range c.weights {
		all[weightPrefix+name] = t
	}
	for name, t := range c.optimizer {
		all[optimizerPrefix+name] = t
	}
	all[checksumName] = tensor.Of(checksum(all))
	return safetensors.Write(w, all)
}

// parseCheckpoint reads a checkpoint's file, and verifies it.
func parseCheckpoint(file []byte) (*checkpoint, error) {
	all, err := safetensors.Read(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, err
	}
	want := all[checksumName].Bytes()
	delete(all, checksumName)
	if !bytes.Equal(want, checksum(all)) {
		return nil, errors.New("its checksum is wrong")
	}
	c := &checkpoint{weights: map[string]tensor.Tensor{}, optimizer: map[string]tensor.Tensor{}}
	for name, t := range all {
		if rest, ok := strings.CutPrefix(name, weightPrefix); ok {
			c.weights[rest] = t
		} else if rest, ok := strings.CutPrefix(name, optimizerPrefix); ok {
			c.optimizer[rest] = t
		}
	}
	return c, jsonfile.Decode(all[recordName].Bytes(), checkpointFormat, &c.record)
}

func (t *Trainer) newRecord() record {
	return record{Format: checkpointFormat, Position: t.at, Reduce: t.model.Preprocess.Reduce}
}

// snapshot returns the run as it stands, unless it has diverged.
func (t *Trainer) snapshot() (*checkpoint, error) {
	t.dropCopies()
	weights, err := t.net.Weights()
	if err != nil {
		return nil, err
	}
	optimizer, err := t.plan.State()
	if err != nil {
		return nil, err
	}
	if err := t.checkFinite(weights); err != nil {
		return nil, err
	}
	if err := t.checkFinite(optimizer); err != nil {
		return nil, err
	}
	return &checkpoint{t.newRecord(), weights, optimizer}, nil
}

// checkpoint saves the run. Every rank calls it, so that none says that the work is safe before it is.
func (t *Trainer) checkpoint() error {
	if t.config.Dir == "" {
		return nil
	}
	return t.ranks.onLeader(func() error { return t.save(false) })
}

// save writes a checkpoint on rank 0.
func (t *Trainer) save(forDamage bool) error {
	c, err := t.snapshot()
	if err != nil {
		return err
	}
	if err := t.saveBestHead(); err != nil {
		return err
	}
	c.Provisional = forDamage && !t.folder.committed
	return t.folder.save(c)
}

// restore gives every rank the newest checkpoint, or else the weights of rank 0. Only rank 0 needs to see the folder.
func (t *Trainer) restore(s settings) error {
	var c *checkpoint
	var file []byte
	err := t.ranks.onLeader(func() (err error) {
		c, file, err = t.startingPoint(s)
		return err
	})
	if err != nil {
		return err
	}
	file, err = t.ranks.broadcast(file, 0)
	if err != nil {
		return err
	}
	if t.ranks.rank > 0 {
		c, err = parseCheckpoint(file)
		if err != nil {
			return err
		}
	}
	if c == nil { // rank 0 of a new run has its weights already
		return nil
	}

	t.dropCopies() // the file
	t.setReduce(c.Reduce)
	if err := t.net.SetWeights(c.weights); err != nil {
		return err
	}
	if len(c.optimizer) == 0 {
		return nil
	}
	t.at = c.Position
	return t.plan.SetState(c.optimizer)
}

// setReduce changes the model's Preprocess, and the run's copies of it.
func (t *Trainer) setReduce(reduce bool) {
	t.model.Preprocess.Reduce = reduce
	t.loader.Preprocess.Reduce = reduce
	if validation, ok := t.validation.(*images); ok {
		validation.preprocess.Reduce = reduce
	}
}

// startingPoint opens the run's folder on rank 0. It returns the checkpoint to resume from, or nil, and the file to
// send to any other ranks: that checkpoint, or else one that holds only the first weights.
func (t *Trainer) startingPoint(s settings) (*checkpoint, []byte, error) {
	if t.config.Dir != "" {
		t.folder = &runFolder{dir: t.config.Dir, settings: s, saved: time.Now()}
		c, file, err := t.folder.open(t.config.Notice)
		if err != nil || c != nil {
			return c, file, err
		}
	}
	if t.ranks.size == 1 {
		return nil, nil, nil
	}
	weights, err := t.net.Weights()
	if err != nil {
		return nil, nil, err
	}
	first := checkpoint{record: t.newRecord(), weights: weights}
	var file bytes.Buffer
	err = first.write(&file)
	return nil, file.Bytes(), err
}
