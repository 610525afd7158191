package serve

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/models"
)

const maxBody = 256 << 20

func (s *Server) route() {
	for _, path := range []string{"/{name}", "/{name}/{$}"} {
		s.mux.HandleFunc("POST "+path, s.withVersion(predict))
		s.mux.HandleFunc("GET "+path, s.withVersion(func(w http.ResponseWriter, r *http.Request, _ *version) {
			reply(w, http.StatusOK, s.describe(r.PathValue("name")))
		}))
	}
	s.mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		all := []description{}
		for _, name := range s.names() {
			all = append(all, s.describe(name))
		}
		reply(w, http.StatusOK, map[string]any{"models": all})
	})
	s.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodPost {
			w.Header().Set("Allow", "GET, POST")
			fail(w, http.StatusMethodNotAllowed, errors.New("expected POST /NAME or GET /NAME"))
			return
		}
		fail(w, http.StatusNotFound, s.notFound(r.URL.Path[1:]))
	})
}

// withVersion keeps the version that was live when a request arrived until the request has been answered.
func (s *Server) withVersion(handle func(http.ResponseWriter, *http.Request, *version)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		s.mu.RLock()
		e := s.endpoints[name]
		if e.live != nil {
			e.live.requests.Add(1)
			defer e.live.requests.Done()
		}
		s.mu.RUnlock()
		switch {
		case e.live != nil:
			handle(w, r, e.live)
		case e.problem != nil:
			fail(w, http.StatusServiceUnavailable, fmt.Errorf("%s is not ready: %w", name, e.problem))
		default:
			fail(w, http.StatusNotFound, s.notFound(name))
		}
	}
}

func predict(w http.ResponseWriter, r *http.Request, v *version) {
	images, err := decodeImages(http.MaxBytesReader(w, r.Body, maxBody), v.input)
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong || errors.Is(err, errTooMany) {
		fail(w, http.StatusRequestEntityTooLarge, fmt.Errorf("a request may take up to %d MiB and hold up to %d numbers", maxBody>>20, maxNumbers))
		return
	} else if err != nil {
		fail(w, http.StatusBadRequest, err)
		return
	}
	switch result, err := v.classify(r.Context(), images); {
	case errors.Is(err, errNotFinite):
		fail(w, http.StatusBadRequest, fmt.Errorf("%w: are the images normalised?", err))
	case err != nil:
		fail(w, http.StatusInternalServerError, err)
	default:
		reply(w, http.StatusOK, struct {
			Result  []int `json:"result"`
			Version int   `json:"version"`
		}{result, v.number})
	}
}

type description struct {
	Name    string `json:"name"`
	Version int    `json:"version,omitempty"`
	Input   []int  `json:"input,omitempty"`
	*models.Info
	Problem string `json:"problem,omitempty"`
}

func (s *Server) describe(name string) description {
	s.mu.RLock()
	defer s.mu.RUnlock()
	e, d := s.endpoints[name], description{Name: name}
	if e.live != nil {
		info := e.live.model.Info
		info.Seen = slices.DeleteFunc(slices.Clone(info.Seen), func(s models.Seen) bool { return s.Fingerprint == "" }) // a list of files can take megabytes
		d.Version, d.Input, d.Info = e.live.number, e.live.input, &info
	}
	if e.problem != nil {
		d.Problem = e.problem.Error()
	}
	return d
}

func (s *Server) names() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.endpoints))
}

func (s *Server) notFound(name string) error {
	if names := s.names(); len(names) > 0 {
		return fmt.Errorf("no model is named %.80q: expected /%s", name, strings.Join(names, " or /"))
	}
	return fmt.Errorf("no model is named %.80q: none is live yet", name)
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has left
}

func fail(w http.ResponseWriter, status int, err error) {
	reply(w, status, map[string]string{"error": err.Error()})
}
