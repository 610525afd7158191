package serve

import (
	"net/http"
	"strings"
)

// A configPort is an input or an output in Triton's model configuration.
type configPort struct {
	Name     string `json:"name"`
	DataType string `json:"data_type"`
	Dims     []int  `json:"dims"` // without the batch's axis, if there is one
	Format   string `json:"format,omitempty"`
}

// v2Config answers GET /v2/models/NAME/config, from which Triton's tools learn how to batch their requests.
func (h *Handler) v2Config(w http.ResponseWriter, r *http.Request) {
	v, err := h.acquire()
	if err != nil {
		writeError(w, err)
		return
	}
	defer v.requests.Done()
	if err := checkVersion(r, h.name, v.number); err != nil {
		writeError(w, err)
		return
	}

	inputs := v.configPorts(v.inputs)
	maxBatch := 0 // which tells the client that no axis is a batch
	if v.batched {
		maxBatch = v.maxBatch
		if v.imageShape != nil {
			inputs[0].Format = "FORMAT_NCHW"
		}
	}
	writeOK(w, map[string]any{
		"name":           h.name,
		"platform":       "gaggle",
		"backend":        "gaggle",
		"max_batch_size": maxBatch,
		"input":          inputs,
		"output":         v.configPorts(v.outputs),
	})
}

func (s *signature) configPorts(ports []port) []configPort {
	described := []configPort{}
	for _, p := range ports {
		dims := p.Shape
		if s.batched && len(dims) > 0 {
			dims = dims[1:]
		}
		dataType := "TYPE_" + strings.Replace(p.Datatype, "BYTES", "STRING", 1)
		described = append(described, configPort{Name: p.Name, DataType: dataType, Dims: dims})
	}
	return described
}
