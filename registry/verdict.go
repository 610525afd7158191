package registry

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
)

const (
	verdictFile   = "verdict.json"
	verdictFormat = 1
)

// A Verdict is what was found of a model when it was published.
type Verdict struct {
	Reasons []string `json:"reasons,omitempty"` // why it may not go live, each a line of words
	Figures any      `json:"figures,omitempty"` // whatever it was judged by, which is stored as JSON
}

// A storedVerdict is the content of verdictFile, which lies in a version's folder.
type storedVerdict struct {
	Format int `json:"format"`
	Verdict
	Inputs string `json:"inputs,omitempty"` // the rule's
}

// Verdict returns the reasons why a version did not go live when it was stored, and the figures of the rule's Judge,
// as [json.Unmarshal] decodes them. A version that an earlier Gaggle stored has neither.
func (r Registry) Verdict(name string, version int) (Verdict, error) {
	if err := CheckName(name); err != nil {
		return Verdict{}, err
	}
	stored, err := readVerdict(r.Path(name, version))
	if errors.Is(err, fs.ErrNotExist) {
		return Verdict{}, nil
	}
	return stored.Verdict, err
}

func readVerdict(dir string) (storedVerdict, error) {
	var v storedVerdict
	err := jsonfile.Read(filepath.Join(dir, verdictFile), verdictFormat, &v)
	return v, err
}

func writeVerdict(dir string, v storedVerdict) error {
	v.Format = verdictFormat
	return writeJSON(filepath.Join(dir, verdictFile), v)
}

// writeJSON replaces a file with a line of JSON.
func writeJSON(path string, v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, append(text, '\n'))
}
