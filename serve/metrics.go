package serve

import (
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// metrics are those of all the models of a server.
type metrics struct {
	registry                        *prometheus.Registry
	requests, images, loadFailures  *prometheus.CounterVec
	latency, queue, compute, batch  *prometheus.HistogramVec
	version, loadProblem, queuedNow *prometheus.GaugeVec
}

func newMetrics() *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto, model := promauto.With(m.registry), []string{"model"}
	counter := func(name, help string, more ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Namespace: "gaggle", Name: name, Help: help}, append(model, more...))
	}
	histogram := func(name, help string, buckets []float64) *prometheus.HistogramVec {
		return auto.NewHistogramVec(prometheus.HistogramOpts{Namespace: "gaggle", Name: name, Help: help, Buckets: buckets}, model)
	}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return auto.NewGaugeVec(prometheus.GaugeOpts{Namespace: "gaggle", Name: name, Help: help}, model)
	}
	seconds := prometheus.ExponentialBuckets(16e-6, 2, 22)
	m.requests = counter("requests_total", "Requests for predictions, by HTTP status; 499 means that the client left.", "code")
	m.images = counter("images_total", "Images that were classified.")
	m.loadFailures = counter("load_failures_total", "Attempts to load a version that failed.")
	m.latency = histogram("request_seconds", "Time from a request's arrival to its answer.", seconds)
	m.queue = histogram("queue_seconds", "Time that a request waited for a worker.", seconds)
	m.compute = histogram("compute_seconds", "Time that the batches which held a request took.", seconds)
	m.batch = histogram("batch_size", "Images in a batch.", prometheus.ExponentialBuckets(1, 2, 8))
	m.version = gauge("model_version", "The version that is being served, or 0.")
	m.loadProblem = gauge("load_problem", "1 while the version that should be live cannot be loaded.")
	m.queuedNow = gauge("queued_images", "Images that are waiting or being computed.")
	return m
}

// meters are the metrics of one model.
type meters struct {
	requests                       *prometheus.CounterVec
	ok, images, loadFailures       prometheus.Counter
	latency, queue, compute, batch prometheus.Observer
	version, loadProblem, queued   prometheus.Gauge

	total, failures atomic.Int64
	recent          recent

	mu      sync.Mutex
	history []second
}

func (m *metrics) of(name string) *meters {
	requests := m.requests.MustCurryWith(prometheus.Labels{"model": name})
	return &meters{
		requests: requests, ok: requests.WithLabelValues("200"), images: m.images.WithLabelValues(name), loadFailures: m.loadFailures.WithLabelValues(name),
		latency: m.latency.WithLabelValues(name), queue: m.queue.WithLabelValues(name), compute: m.compute.WithLabelValues(name), batch: m.batch.WithLabelValues(name),
		version: m.version.WithLabelValues(name), loadProblem: m.loadProblem.WithLabelValues(name), queued: m.queuedNow.WithLabelValues(name),
	}
}

func (m *meters) answered(status int, took time.Duration) {
	m.total.Add(1)
	if status != http.StatusOK {
		m.failures.Add(1)
		m.requests.WithLabelValues(strconv.Itoa(status)).Inc()
		return
	}
	m.ok.Inc()
	m.latency.Observe(took.Seconds())
	m.recent.add(took)
}

func (m *meters) computed(rows int, queued, computing time.Duration) {
	m.images.Add(float64(rows))
	m.queue.Observe(queued.Seconds())
	m.compute.Observe(computing.Seconds())
}
