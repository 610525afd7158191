package serve

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/gaggle-ml/gaggle/internal/web"
)

// addRoutes registers every built-in route with the mux.
func (s *Server) addRoutes() {
	handle := s.mux.HandleFunc
	handle("/{name}", s.withModel((*Handler).serveMethod))
	handle("/{name}/{$}", s.withModel((*Handler).serveMethod))

	for _, model := range []string{"/v2/models/{name}", "/v2/models/{name}/versions/{version}"} {
		handle("GET "+model, s.withModel((*Handler).v2Metadata))
		handle("GET "+model+"/ready", s.withModel((*Handler).v2Ready))
		handle("GET "+model+"/config", s.withModel((*Handler).v2Config))
		handle("POST "+model+"/infer", s.withModel((*Handler).v2Infer))
	}
	handle("GET /v2", s.requireToken(v2ServerMetadata))
	handle("GET /v2/{$}", s.requireToken(v2ServerMetadata))
	handle("GET /v2/health/live", serveLive)
	handle("GET /v2/health/ready", s.serveReady)

	handle("GET /metrics", s.requireToken(s.metricsHandler()))
	s.addPageRoutes()
	handle("/", s.fallbackHandler())
}

// withModel checks the token, and passes a request to the Handler of the model that its path names.
func (s *Server) withModel(handle func(*Handler, http.ResponseWriter, *http.Request)) http.HandlerFunc {
	return s.requireToken(func(w http.ResponseWriter, r *http.Request) {
		name := r.PathValue("name")
		if f := s.follower(name); f != nil {
			handle(f.Handler, w, r)
			return
		}

		var names []string
		for _, f := range s.sortedFollowers() {
			names = append(names, f.name)
		}
		live := cmp.Or(strings.Join(names, ", "), "none yet")
		s.refuse(w, r, statusf(http.StatusNotFound, "no model is named %.80q: the live ones are %s", name, live))
	})
}

// refuse answers a request that reaches no model with an error. It counts a POST under the model that it was for, or
// else under an empty name, so that a name that a client made up never becomes a label.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request, err error) {
	writeError(w, err)
	if r.Method != http.MethodPost {
		return
	}
	f, _ := s.matchPrediction(r)
	if f == nil {
		f = s.follower(r.PathValue("name"))
	}
	if f != nil {
		f.metrics.recordRequest(statusOf(err), 0)
		return
	}
	s.allMetrics.requests.WithLabelValues("", strconv.Itoa(statusOf(err))).Inc()
}

// metricsHandler serves the metrics to Prometheus.
func (s *Server) metricsHandler() http.HandlerFunc {
	exporter := promhttp.HandlerFor(s.allMetrics.registry, promhttp.HandlerOpts{DisableCompression: true})
	return func(w http.ResponseWriter, r *http.Request) {
		// This gauge is set at each scrape, so that requests need not update it.
		for _, f := range s.sortedFollowers() {
			f.metrics.queuedImages.Set(float64(f.queuedRows.Load()))
		}
		exporter.ServeHTTP(w, r)
	}
}

// fallbackHandler serves the page's assets, which need no token, and answers 404 to whatever else no route matches.
func (s *Server) fallbackHandler() http.HandlerFunc {
	const assetsPath = "/_/assets/"
	assets := http.StripPrefix(assetsPath, web.Assets())
	notFound := s.requireToken(func(w http.ResponseWriter, r *http.Request) {
		const format = "there is no route %.20s %.80q: expected POST /NAME, or POST /v2/models/NAME/infer"
		s.refuse(w, r, statusf(http.StatusNotFound, format, r.Method, r.URL.Path))
	})
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, assetsPath) {
			assets.ServeHTTP(w, r)
			return
		}
		notFound(w, r)
	}
}

func serveLive(w http.ResponseWriter, _ *http.Request) {
	writeOK(w, map[string]bool{"live": true})
}

// serveReady answers 200 once any model can answer, so that one broken model does not take the others out of service.
func (s *Server) serveReady(w http.ResponseWriter, _ *http.Request) {
	reason := statusf(http.StatusServiceUnavailable, "no model is live yet")
	for _, f := range s.sortedFollowers() {
		_, err := f.describe()
		if err == nil {
			writeOK(w, map[string]bool{"ready": true})
			return
		}
		reason = err
		if s.Token != "" {
			// This route needs no token, so it must not give away names and paths.
			reason = statusf(http.StatusServiceUnavailable, "no model can be loaded")
		}
	}
	writeError(w, reason)
}
