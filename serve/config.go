package serve

import (
	"cmp"
	"crypto/tls"
	"log"
	"time"

	"github.com/gaggle-ml/gaggle/nn"
)

// Config says how to serve.
type Config struct {
	// Timeout bounds a request, from its arrival to the start of its last computation. 0 means 30 seconds.
	Timeout time.Duration
	// Queue is how many images may wait for each model, beyond which a request gets 503 at once.
	// 0 means as many as fit in 64 MB, and at least 128.
	Queue int
	// MaxBatch is the most images that a worker takes at once. 0 means 32, or 8 for a large model.
	MaxBatch int
	// MaxBody bounds a request's bytes. 0 means 256 MiB. All bodies together may take twice as much, or 256 MiB.
	MaxBody int64
	// Token, if set, must come with each request as "Authorization: Bearer TOKEN".
	// Only the checks of health and the page's own files do without.
	Token string
	// Device is where the models run. Nil means the CPU.
	Device nn.Device

	// These concern only a [Server].

	TLS     *tls.Config          // if set, Serve speaks HTTPS
	Modules map[string]nn.Module // by the name of each custom architecture in the registry
	Poll    time.Duration        // between looks at the registry; 0 means 100 ms
	Log     *log.Logger          // for switches and failures to load; nil means the standard logger
}

// These limits are fixed.
const (
	maxNumbers = 1 << 25 // in a request's images, once they are prepared
	maxPixels  = 1 << 26 // in an image file
	maxWaiting = 4096    // requests for each model
	mostFiles  = 1 << 16 // in a request
	maxTop     = 100
)

func (c Config) complete() Config {
	c.Timeout, c.Poll = cmp.Or(max(c.Timeout, 0), 30*time.Second), cmp.Or(max(c.Poll, 0), 100*time.Millisecond)
	c.Queue, c.MaxBatch, c.MaxBody, c.Log = max(c.Queue, 0), max(c.MaxBatch, 0), cmp.Or(max(c.MaxBody, 0), 256<<20), cmp.Or(c.Log, log.Default())
	c.Timeout, c.MaxBody = min(c.Timeout, 1<<60), min(c.MaxBody, 1<<60) // so that no sum overflows
	return c
}
