package train

import (
	"bytes"
	"os"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
)

func encode(c *checkpoint) []byte {
	var file bytes.Buffer
	OK(c.write(&file))
	return file.Bytes()
}

// Each input is tried as a file, and as the record in a file whose checksum is right.
func FuzzParseCheckpoint(f *testing.F) {
	f.Add(Must(os.ReadFile("../compat/testdata/stored/adamw-run/checkpoints/step-000000000011.safetensors")))
	f.Add(encode(&checkpoint{record: record{Format: checkpointFormat}}))
	f.Add([]byte(`{"format":1,"settings":{"lr":"0.1"},"position":{"epoch":1,"sums":[1,2,3,4]},"metrics":9}`))
	f.Add([]byte(`{"format":2}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		var sealed bytes.Buffer
		all := map[string]tensor.Tensor{recordName: tensor.Of(input)}
		all[checksumName] = tensor.Of(checksum(all))
		OK(safetensors.Write(&sealed, all))
		for _, file := range [][]byte{input, sealed.Bytes()} {
			c, err := parseCheckpoint(file)
			if err != nil {
				continue
			}
			first := encode(c)
			if again := Must(parseCheckpoint(first)); !bytes.Equal(encode(again), first) {
				t.Errorf("%+v came back as %+v", c.record, again.record)
			}
			if f := (runFolder{settings: settings{"\xff": "unlike any"}}); f.changes(c.Settings) == "" {
				t.Errorf("%v matches other settings", c.Settings)
			}
		}
	})
}
