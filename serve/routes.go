package serve

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gaggle-ml/gaggle/internal/web"
)

func (s *Server) route() {
	handle := s.mux.HandleFunc
	for _, path := range []string{"/{name}", "/{name}/{$}"} {
		handle(path, s.named((*Handler).ServeHTTP))
	}
	for _, model := range []string{"/v2/models/{name}", "/v2/models/{name}/versions/{version}"} {
		handle("GET "+model, s.named((*Handler).v2Metadata))
		handle("GET "+model+"/ready", s.named((*Handler).v2Ready))
		handle("POST "+model+"/infer", s.named((*Handler).v2Infer))
	}
	handle("GET /v2", s.guarded(v2Server))
	handle("GET /v2/{$}", s.guarded(v2Server))
	handle("GET /v2/health/live", func(w http.ResponseWriter, _ *http.Request) { reply(w, map[string]bool{"live": true}) })
	handle("GET /v2/health/ready", s.ready)

	metrics := promhttp.HandlerFor(s.metrics.registry, promhttp.HandlerOpts{DisableCompression: true})
	handle("GET /metrics", s.guarded(func(w http.ResponseWriter, r *http.Request) {
		for _, f := range s.all() {
			f.meters.queued.Set(float64(f.rows.Load()))
		}
		metrics.ServeHTTP(w, r)
	}))
	handle("GET /{$}", web.Page)
	handle("GET /_/status", s.guarded(s.status))
	assets := http.StripPrefix("/_/assets/", web.Assets())
	handle("/", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/_/assets/") {
			assets.ServeHTTP(w, r)
		} else if s.admits(w, r) {
			fail(w, statusf(http.StatusNotFound, "there is no route %.20s %.80q: expected POST /NAME, or POST /v2/models/NAME/infer", r.Method, r.URL.Path))
		}
	})
}

func (s *Server) guarded(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if s.admits(w, r) {
			handle(w, r)
		}
	}
}

// named passes a request to the handler of the name in its path.
func (s *Server) named(handle func(*Handler, http.ResponseWriter, *http.Request)) http.HandlerFunc {
	return s.guarded(func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		if f := (*s.followers.Load())[name]; f != nil {
			handle(f.Handler, w, r)
			return
		}
		var names []string
		for _, f := range s.all() {
			names = append(names, f.name)
		}
		fail(w, statusf(http.StatusNotFound, "no model is named %.80q: the live ones are %s", name, cmp.Or(strings.Join(names, ", "), "none yet")))
	})
}

// ready says yes once any model can answer, so that one bad name does not take the others out of service.
func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	why := statusf(http.StatusServiceUnavailable, "no model is live yet")
	for _, f := range s.all() {
		_, err := f.describe()
		if err == nil {
			reply(w, map[string]bool{"ready": true})
			return
		}
		if why = err; s.Token != "" { // anyone may ask
			why = statusf(http.StatusServiceUnavailable, "no model can be loaded")
		}
	}
	fail(w, why)
}
