package serve

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// serverMetrics holds the Prometheus metrics of all the models of a server. Each has the label "model".
type serverMetrics struct {
	registry *prometheus.Registry

	requests, images, loadFailures                          *prometheus.CounterVec
	requestSeconds, queueSeconds, computeSeconds, batchSize *prometheus.HistogramVec
	version, loadProblem, registryProblem, queuedImages     *prometheus.GaugeVec
}

func newServerMetrics() *serverMetrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector())
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	const namespace = "gaggle"
	factory := promauto.With(registry)
	counter := func(name, help string, moreLabels ...string) *prometheus.CounterVec {
		opts := prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}
		return factory.NewCounterVec(opts, append([]string{"model"}, moreLabels...))
	}
	histogram := func(name, help string, buckets []float64) *prometheus.HistogramVec {
		opts := prometheus.HistogramOpts{Namespace: namespace, Name: name, Help: help, Buckets: buckets}
		return factory.NewHistogramVec(opts, []string{"model"})
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		opts := prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}
		return factory.NewGaugeVec(opts, []string{"model"})
	}

	seconds := prometheus.ExponentialBuckets(16e-6, 2, 22) // from 16 µs to 34 s
	sizes := prometheus.ExponentialBuckets(1, 2, 8)        // from 1 to 128
	return &serverMetrics{
		registry: registry,

		requests: counter("requests_total",
			"Requests for predictions, by HTTP status; 499 means that the client left.", "code"),
		images:       counter("images_total", "Rows, such as images, that were answered."),
		loadFailures: counter("load_failures_total", "Attempts to load a version that failed."),

		requestSeconds: histogram("request_seconds", "Time from a request's arrival to its answer.", seconds),
		queueSeconds:   histogram("queue_seconds", "Time that a request waited for a worker.", seconds),
		computeSeconds: histogram("compute_seconds", "Time that the batches which held a request took.", seconds),
		batchSize:      histogram("batch_size", "Rows in a batch.", sizes),

		version:      gauge("model_version", "The version that is being served, or 0."),
		loadProblem:  gauge("load_problem", "1 while the version that should be live is unknown or cannot be loaded."),
		queuedImages: gauge("queued_images", "Rows that are waiting or being computed."),

		registryProblem: gauge("registry_problem", "1 while a remote registry, or its live version, cannot be fetched."),
	}
}

// modelMetrics holds the metrics of one model, with their labels resolved once rather than for each request.
type modelMetrics struct {
	requests   *prometheus.CounterVec // by status
	requestsOK prometheus.Counter     // those with status 200

	images, loadFailures                                    prometheus.Counter
	requestSeconds, queueSeconds, computeSeconds, batchSize prometheus.Observer
	version, loadProblem, registryProblem, queuedImages     prometheus.Gauge

	history history // for the server's page
}

// forModel returns the metrics that are labelled with a model's name.
func (m *serverMetrics) forModel(name string) *modelMetrics {
	requests := m.requests.MustCurryWith(prometheus.Labels{"model": name})
	return &modelMetrics{
		requests:       requests,
		requestsOK:     requests.WithLabelValues("200"),
		images:         m.images.WithLabelValues(name),
		loadFailures:   m.loadFailures.WithLabelValues(name),
		requestSeconds: m.requestSeconds.WithLabelValues(name),
		queueSeconds:   m.queueSeconds.WithLabelValues(name),
		computeSeconds: m.computeSeconds.WithLabelValues(name),
		batchSize:      m.batchSize.WithLabelValues(name),
		version:        m.version.WithLabelValues(name),
		loadProblem:    m.loadProblem.WithLabelValues(name),
		queuedImages:   m.queuedImages.WithLabelValues(name),

		registryProblem: m.registryProblem.WithLabelValues(name),
	}
}

// recordRequest counts a request that has been answered. Latency is recorded only for a success.
func (m *modelMetrics) recordRequest(status int, latency time.Duration) {
	if status != http.StatusOK {
		m.requests.WithLabelValues(strconv.Itoa(status)).Inc()
		return
	}
	m.requestsOK.Inc()
	m.requestSeconds.Observe(latency.Seconds())
	m.history.add(latency)
}

// recordInference counts the rows of a request, and how long they waited for a worker and took to compute.
func (m *modelMetrics) recordInference(rows int, queued, computing time.Duration) {
	m.images.Add(float64(rows))
	m.queueSeconds.Observe(queued.Seconds())
	m.computeSeconds.Observe(computing.Seconds())
}
