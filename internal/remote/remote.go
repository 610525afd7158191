// Package remote is the one place that fetches bytes from outside the file system.
//
// A [Client] reads a URL or the output of a command, and holds the policy for timeouts and retries. It reaches
// an object store through a [Service]. A [Downloader] uses one to keep verified copies of files whose checksums are
// known in advance. Package shardcache, below this one, keeps copies of all other files, within a size limit. Both
// kinds of copy lie under [CacheDir].
// Package hub fetches models from the Hugging Face Hub, into that Hub's own cache.
//
// URLs may hold secrets. A Client's errors leave the URL out, and a caller that adds it passes it through [Redact].
package remote

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// UnknownSize is the size of a file whose server does not give one.
const UnknownSize = -1

// The defaults of a Client.
const (
	DefaultStall = 30 * time.Second
	DefaultTries = 4
	DefaultPause = 250 * time.Millisecond

	// DefaultPatience is less than a collective's timeout, so that the other ranks are still there when one gives up.
	DefaultPatience = 8 * time.Minute
)

// A Client says how long to wait for a source, and how often to retry. Its zero value has the defaults.
type Client struct {
	Stall time.Duration // the longest silence from a server before a try fails
	Tries int           // how many tries in a row may bring no new byte; 1 means never to retry or resume
	Pause time.Duration // before the first retry; it doubles with each further failure in a row, five times
	Token string        // if set, a bearer token for the URL's own host; a redirect to any other does not get it

	// Patience is how long to wait out an outage. It takes the place of Tries for a server that has answered this
	// process before, or that asks to be tried later. The default is GAGGLE_PATIENCE, or else DefaultPatience.
	// The context's notice, if it has one, is told of such a wait: see package poll.
	Patience time.Duration
}

func (c Client) withDefaults() Client {
	c.Stall = cmp.Or(c.Stall, DefaultStall)
	c.Tries = cmp.Or(c.Tries, DefaultTries)
	c.Pause = cmp.Or(c.Pause, DefaultPause)
	return c
}

// CacheDir returns the folder under which all fetched files and stored features are kept. It may not exist yet.
func CacheDir() (string, error) {
	if dir := os.Getenv("GAGGLE_CACHE"); dir != "" {
		return dir, nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no place for downloads: %w; set GAGGLE_CACHE to a folder", err)
	}
	return filepath.Join(dir, "gaggle"), nil
}
