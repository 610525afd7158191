package dashboard

// This file reads what lies beside a log file: the descriptions of models and of checkpoints, and never their weights.
// One that is missing or damaged reads as empty, since the page is of use without it.

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// maxDescription bounds the bytes that are read of each.
const maxDescription = 64 << 20

// A modelFile is what the dashboard needs of a model.json.
type modelFile struct {
	Architecture struct{ Name string }
	Config       map[string]any
	Metrics      map[string]float64
	Published    time.Time
	SHA256       string
}

func readModel(path string) (m modelFile) {
	f, err := os.Open(path)
	if err != nil {
		return m
	}
	defer f.Close()
	_ = json.NewDecoder(io.LimitReader(f, maxDescription)).Decode(&m)
	return m
}

// A checkpointRecord is what the dashboard needs of a checkpoint.
type checkpointRecord struct {
	Settings map[string]string
	Position struct {
		Offset int  // the samples of its epoch that are done
		Scored bool // whether it ends that epoch
	}
}

// readCheckpoint reads the tensor named record, which is JSON, from a safetensors file.
func readCheckpoint(path string) (r checkpointRecord) {
	f, err := os.Open(path)
	if err != nil {
		return r
	}
	defer f.Close()
	var headerSize uint64
	if binary.Read(f, binary.LittleEndian, &headerSize) != nil || headerSize > maxDescription {
		return r
	}
	var header struct {
		Record struct {
			Offsets [2]int64 `json:"data_offsets"`
		} `json:"record"`
	}
	if json.NewDecoder(io.LimitReader(f, int64(headerSize))).Decode(&header) != nil {
		return r
	}
	start := 8 + int64(headerSize) + header.Record.Offsets[0]
	_ = json.NewDecoder(io.NewSectionReader(f, start, maxDescription)).Decode(&r)
	return r
}

// A shelf keeps those descriptions between requests.
type shelf struct {
	models      memo[modelFile]
	checkpoints memo[checkpointRecord]
	outlines    memo[outline]
}

// model returns the description of the model in a folder.
func (s *shelf) model(dir string) modelFile {
	return s.models.get(filepath.Join(dir, "model.json"), readModel)
}

// checkpoint returns the record of a run's newest checkpoint.
func (s *shelf) checkpoint(runDir string) checkpointRecord {
	dir := filepath.Join(runDir, "checkpoints")
	entries, _ := os.ReadDir(dir)
	for _, e := range slices.Backward(entries) {
		if ok, _ := filepath.Match("step-*.safetensors", e.Name()); ok {
			return s.checkpoints.get(filepath.Join(dir, e.Name()), readCheckpoint)
		}
	}
	return checkpointRecord{}
}
