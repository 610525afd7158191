package serve

// This file has the routes that only the server's page uses.

import (
	"bytes"
	"encoding/base64"
	"image/png"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/gaggle-ml/gaggle/internal/web"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

func (s *Server) addPageRoutes() {
	s.mux.HandleFunc("GET /{$}", web.Page)
	s.mux.HandleFunc("GET /_/status", s.requireToken(s.serveStatus))
	s.mux.HandleFunc("GET /_/classes/{name}/{version}", s.withModel(s.serveClasses))
	s.mux.HandleFunc("POST /_/try/{name}", s.withModel(func(h *Handler, w http.ResponseWriter, r *http.Request) {
		h.predict(w, r, withPreview{})
	}))
}

// serveStatus answers with all that the page shows each second.
func (s *Server) serveStatus(w http.ResponseWriter, _ *http.Request) {
	counts := s.allMetrics.requestCounts()
	all := []map[string]any{}
	for _, f := range s.sortedFollowers() {
		status := s.modelStatus(f)
		total := 0.0
		for _, count := range counts[f.name] {
			total += count
		}
		status["statuses"], status["requests"], status["failures"] = counts[f.name], total, total-counts[f.name]["200"]
		all = append(all, status)
	}
	status := map[string]any{"models": all, "strays": counts[""], "dashboard": s.hasRoute("/_/dashboard/")}
	if len(all) == 0 && s.registry != nil { // so no model can report it
		if _, err := s.registry.Names(); err != nil {
			status["problem"] = err.Error()
		}
	}
	writeOK(w, status)
}

// modelStatus returns what the page shows of one model.
func (s *Server) modelStatus(f *follower) map[string]any {
	d, _ := f.describe() // if no version is live, d.Problem says why
	history := f.metrics.history.snapshot()
	latency, _ := latencyOf(history...)
	status := map[string]any{
		"name":     f.name,
		"version":  d.Version,
		"history":  history,
		"latency":  latency,
		"queued":   f.queuedRows.Load(),
		"versions": f.stored.list(s.registry, f.name),
		"single":   s.registry == nil,
		"answers":  f.compareAnswers(math.Max),
	}
	if d.Info != nil {
		status["architecture"] = d.Architecture.Name
		status["kind"] = d.Kind.String()
		status["precision"] = d.Precision.String()
		status["classes"] = d.ClassCount()
		status["input"] = d.Input
		status["inputs"] = d.Inputs
		status["outputs"] = d.Outputs
		status["samples"] = s.samplesPath(d.Info)
	}
	if d.Problem != "" {
		status["problem"] = d.Problem
	}
	return status
}

// samplesPath returns where the program serves a few images of a dataset that a model was trained on, or "".
func (s *Server) samplesPath(info *models.Info) string {
	for _, seen := range slices.Backward(info.Seen) {
		if path := "_/samples/" + seen.Name; seen.Name != "" && s.hasRoute("/"+path) {
			return path
		}
	}
	return ""
}

// hasRoute reports whether the program has added a route of just that path, with [Server.Handle].
func (s *Server) hasRoute(path string) bool {
	_, pattern := s.mux.Handler(&http.Request{Method: http.MethodGet, URL: &url.URL{Path: path}})
	return pattern == path || pattern == "GET "+path
}

// serveClasses answers with a version's figures by class, which are too many to send each second.
func (s *Server) serveClasses(h *Handler, w http.ResponseWriter, r *http.Request) {
	number, _ := strconv.Atoi(r.PathValue("version"))
	v, found := s.follower(h.name).stored.find(number)
	if !found {
		writeError(w, statusf(http.StatusNotFound, "%s has no version %.20q", h.name, r.PathValue("version")))
		return
	}
	writeOK(w, v.figures)
}

// withPreview is [plain], and adds "preview" to the reply: the first image as the model saw it, as a PNG in base64.
type withPreview struct{ plain }

func (withPreview) encode(x *exchange, v *version, header http.Header) {
	plain{}.encode(x, v, header)
	if len(x.files) == 0 || !v.model.TakesImages() {
		return
	}
	var file bytes.Buffer
	_ = png.Encode(&file, pictureOf(x.inputs[0].Floats(), v.model.Preprocess).Standard()) // a buffer takes anything
	b := append(bytes.TrimSuffix(x.reply, []byte("}\n")), `,"preview":"`...)
	b = base64.StdEncoding.AppendEncode(b, file.Bytes())
	x.reply = append(b, "\"}\n"...)
}

// pictureOf undoes the normalisation of the first image of an input.
func pictureOf(input []float32, p vision.Preprocess) *vision.Image {
	var picture vision.Image
	channels, pixels := len(p.Mean), p.Crop*p.Crop
	picture.Reset(p.Crop, p.Crop, channels)
	for channel := range channels {
		for pixel, value := range input[channel*pixels:][:pixels] {
			level := 255 * (float64(value)*p.Std[channel] + p.Mean[channel])
			picture.Pix[pixel*channels+channel] = byte(min(max(level+0.5, 0), 255))
		}
	}
	return &picture
}
