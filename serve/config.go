package serve

import (
	"crypto/tls"
	"log"
	"time"

	"github.com/gaggle-ml/gaggle/nn"
)

// Config says how to serve. Its zero value works.
//
// A [Handler] and a [Server] each hold a copy, whose fields can be set after construction, within these rules:
//
//   - Token, CORS, AllowHosts, Timeout, Queue and MaxBody are read by each request, so set them while none is being
//     served. [Server.Serve] reads TLS, and Timeout for its connections, when it is called.
//   - MaxBatch and Device are read when a version is loaded. On a Handler they apply from the next [Handler.Swap].
//   - A Server loads versions in the background from the moment that [New] is called. So give New its MaxBatch,
//     Device, Modules, Poll and Log, and do not change those afterwards.
//   - KeepUnsure must be given to the constructor, and not changed.
type Config struct {
	// Timeout bounds a request, from its arrival to the start of its last computation. 0 means 30 seconds.
	Timeout time.Duration
	// Queue is how many rows, such as images, may wait for each model, beyond which a request gets 503 at once.
	// 0 means as many as fit in 64 MB, and at least 128; or 1,024 if their size is free.
	Queue int
	// MaxBatch is the most rows that a worker takes at once. 0 means 32, or 8 for a large model.
	MaxBatch int
	// MaxBody bounds the bytes of a request's body, both as it is sent and decompressed. 0 means 256 MiB.
	// All the requests in memory together may take twice MaxBody, and at least 256 MiB.
	MaxBody int64
	// Token, if set, must come with each request as "Authorization: Bearer TOKEN".
	// Only the health checks and the page's static files are served without it.
	Token string
	// CORS lists the origins, such as "https://app.example.com", whose pages may read the replies. "*" means any.
	CORS []string
	// AllowHosts, if it is not empty, makes a request get 403 unless its Host, and that of any Origin, is one of these,
	// localhost or the server's own address. The origins in CORS pass too.
	AllowHosts []string
	// Device is where the models run. Nil means the CPU.
	Device nn.Device
	// KeepUnsure, if set, is a folder in which to save the image files that a classifier was least sure of, under
	// NAME/CLASS. Each model keeps up to 1,000 files and 256 MiB, of those whose class had a probability below 0.8.
	// A file of over 16 MiB is not kept, and one that is renamed or moved to another class is never removed.
	KeepUnsure string

	// These concern only a [Server].

	TLS     *tls.Config          // if set, Serve speaks HTTPS
	Modules map[string]nn.Module // by architecture's name; each takes the place of any graph in a custom model's folder
	Poll    time.Duration        // how often the registry is checked; 0 means 100 ms, or 10 s for one at a URL
	Log     *log.Logger          // for switches of version and failures to load; nil means the standard logger
}

// These limits are fixed.
const (
	maxNumbers         = 1 << 25 // in all the inputs of a request, after preprocessing; and in all its outputs
	maxPlanBytes       = 2 << 30 // in a plan that is compiled for the shapes of a request
	maxPixels          = 1 << 26 // in one image file; and in all the large ones that are being decoded
	maxQueuedRequests  = 4096    // for each model
	maxFiles           = 1 << 16 // in a request
	maxTop             = 100     // the largest K in ?top=K
	maxClassifications = 1 << 20 // in the reply for one output
)

const defaultPoll = 100 * time.Millisecond

// unlimited caps Timeout and MaxBody, so that sums with them cannot overflow.
const unlimited = 1 << 60

// withDefaults returns c with each default filled in, but for Queue's and MaxBatch's, which depend on the model.
func (c Config) withDefaults() Config {
	c.Timeout = c.timeout()
	c.Queue = max(c.Queue, 0)
	c.MaxBatch = max(c.MaxBatch, 0)
	c.MaxBody = c.maxBody()
	if c.Poll <= 0 {
		c.Poll = defaultPoll
	}
	c.Log = c.logger()
	return c
}

// The methods below apply a default at each use, since a program may clear a field of a Handler or Server.

func (c *Config) timeout() time.Duration {
	if c.Timeout <= 0 {
		return 30 * time.Second
	}
	return min(c.Timeout, unlimited)
}

func (c *Config) maxBody() int64 {
	if c.MaxBody <= 0 {
		return 256 << 20
	}
	return min(c.MaxBody, unlimited)
}

func (c *Config) logger() *log.Logger {
	if c.Log == nil {
		return log.Default()
	}
	return c.Log
}
