package train

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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
}

type checkpoint struct {
	record
	weights, optimizer map[string]tensor.Tensor
}

func checksum(tensors map[string]tensor.Tensor) []byte {
	h := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		h.Write(fmt.Appendln(nil, name, tensors[name].DType(), tensors[name].Shape()))
		h.Write(tensors[name].Bytes())
	}
	return h.Sum(nil)
}

func (c *checkpoint) tensors() (map[string]tensor.Tensor, error) {
	text, err := json.Marshal(c.record)
	all := map[string]tensor.Tensor{recordName: tensor.Of(text)}
	for prefix, part := range map[string]map[string]tensor.Tensor{weightPrefix: c.weights, optimizerPrefix: c.optimizer} {
		for name, t := range part {
			all[prefix+name] = t
		}
	}
	all[checksumName] = tensor.Of(checksum(all))
	return all, err
}

func parseCheckpoint(file []byte) (*checkpoint, error) {
	all, err := safetensors.Read(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, err
	}
	want := all[checksumName].Bytes()
	if delete(all, checksumName); !bytes.Equal(want, checksum(all)) {
		return nil, errors.New("its checksum is wrong")
	}
	c := &checkpoint{weights: map[string]tensor.Tensor{}, optimizer: map[string]tensor.Tensor{}}
	for name, t := range all {
		if name, ok := strings.CutPrefix(name, weightPrefix); ok {
			c.weights[name] = t
		} else if name, ok := strings.CutPrefix(name, optimizerPrefix); ok {
			c.optimizer[name] = t
		}
	}
	return c, jsonfile.Decode(all[recordName].Bytes(), checkpointFormat, &c.record)
}

// snapshot returns the run as it stands, unless it has diverged.
func (t *Trainer) snapshot() (c *checkpoint, err error) {
	c = &checkpoint{record: record{Format: checkpointFormat, Position: t.at}}
	if c.weights, err = t.model.Net.Weights(); err != nil {
		return nil, err
	}
	if c.optimizer, err = t.plan.State(); err != nil {
		return nil, err
	}
	if err := t.checkFinite(c.weights); err != nil {
		return nil, err
	}
	return c, t.checkFinite(c.optimizer)
}

// checkpoint saves the run. Every rank calls it, so that none says that the work is safe before it is.
func (t *Trainer) checkpoint() error {
	if t.config.Dir == "" {
		return nil
	}
	return t.ranks.onLeader(func() error {
		c, err := t.snapshot()
		if err != nil {
			return err
		}
		return t.folder.save(c)
	})
}

// begin gives every rank the newest checkpoint, or else the weights of rank 0. Only rank 0 needs to see the folder.
func (t *Trainer) begin(s settings) error {
	var c *checkpoint
	var file []byte
	err := t.ranks.onLeader(func() (err error) {
		if t.config.Dir != "" {
			t.folder, c, file, err = openFolder(t.config.Dir, s, t.config.Notice)
		}
		if err != nil || c != nil || t.ranks.size == 1 {
			return err
		}
		first := &checkpoint{record: record{Format: checkpointFormat}}
		if first.weights, err = t.model.Net.Weights(); err == nil {
			file, err = first.encode()
		}
		return err
	})
	if err == nil {
		file, err = t.ranks.share(file, 0)
	}
	if err == nil && t.ranks.rank > 0 {
		c, err = parseCheckpoint(file)
	}
	if err != nil || c == nil {
		return err
	}
	if err := t.model.Net.SetWeights(c.weights); err != nil || len(c.optimizer) == 0 {
		return err
	}
	t.at = c.Position
	return t.plan.SetState(c.optimizer)
}

func (c *checkpoint) encode() ([]byte, error) {
	all, err := c.tensors()
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	err = safetensors.Write(&file, all)
	return file.Bytes(), err
}
