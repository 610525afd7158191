package serve

import (
	"net/http"
	"runtime/debug"
	"strconv"
)

// v2 is version 2 of the Open Inference Protocol, which Triton and KServe speak, with its extension for binary tensors.
// In that extension, a body is JSON followed by the raw bytes of the tensors that the JSON describes.
type v2 struct{}

// lengthHeader gives the length of the JSON in a body with binary tensors.
const lengthHeader = "Inference-Header-Content-Length"

// v2Infer answers POST /v2/models/NAME/infer.
func (h *Handler) v2Infer(w http.ResponseWriter, r *http.Request) { h.predict(w, r, v2{}) }

// v2Ready answers GET /v2/models/NAME/ready.
func (h *Handler) v2Ready(w http.ResponseWriter, r *http.Request) {
	if _, err := h.describeRequested(r); err != nil {
		writeError(w, err)
		return
	}
	writeOK(w, map[string]any{"name": h.name, "ready": true})
}

// v2Metadata answers GET /v2/models/NAME.
func (h *Handler) v2Metadata(w http.ResponseWriter, r *http.Request) {
	d, err := h.describeRequested(r)
	if err != nil {
		writeError(w, err)
		return
	}

	writeOK(w, map[string]any{
		"name":     h.name,
		"versions": []string{strconv.Itoa(d.Version)},
		"platform": "gaggle",
		"inputs":   d.Inputs,
		"outputs":  d.Outputs,
	})
}

// describeRequested describes the live version, unless the request's path names another.
func (h *Handler) describeRequested(r *http.Request) (description, error) {
	d, err := h.describe()
	if err != nil {
		return d, err
	}
	return d, checkVersion(r, h.name, d.Version)
}

// checkVersion refuses a path that names any version but the live one.
func checkVersion(r *http.Request, name string, live int) error {
	want := r.PathValue("version")
	if want == "" || want == strconv.Itoa(live) {
		return nil
	}
	return statusf(http.StatusNotFound, "version %.20s of %s is not being served: version %d is", want, name, live)
}

// v2ServerMetadata answers GET /v2.
func v2ServerMetadata(w http.ResponseWriter, _ *http.Request) {
	writeOK(w, map[string]any{
		"name":       "gaggle",
		"version":    gaggleVersion(),
		"extensions": []string{"binary_tensor_data", "classification", "model_configuration"},
	})
}

// gaggleVersion returns the version of this module, whether it is the program's main module or a dependency.
func gaggleVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/gaggle-ml/gaggle" && module.Version != "" {
				return module.Version
			}
		}
	}
	return "unknown"
}
