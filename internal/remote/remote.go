// Package remote is the one place that fetches bytes from outside the file system.
//
// A [Client] reads a URL or the output of a command, and holds the policy for timeouts and retries. A [Downloader]
// uses one to keep verified copies of files whose checksums are known in advance. Package shardcache, below this one,
// keeps copies of all other files, within a size limit. Both kinds of copy lie under [CacheDir].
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
)

// maxFailures bounds the failed tries for one file, even if each brings new bytes.
const maxFailures = 64

// A Client says how long to wait for a source, and how often to retry. Its zero value has the defaults.
type Client struct {
	Stall time.Duration // the longest silence from a server before a try fails
	Tries int           // how many tries in a row may bring no new byte; 1 means never to retry or resume
	Pause time.Duration // before the first retry; it doubles with each further failure in a row
	Token string        // if set, a bearer token for the URL's own host; a redirect to any other does not get it

	// Patience, if set, is how long in all to wait for one file when a server limits the rate and says until when.
	// Waiting, if set, is told of each such wait.
	Patience time.Duration
	Waiting  func(time.Duration)
}

func (c Client) withDefaults() Client {
	c.Stall = cmp.Or(c.Stall, DefaultStall)
	c.Tries = cmp.Or(c.Tries, DefaultTries)
	c.Pause = cmp.Or(c.Pause, DefaultPause)
	return c
}

// Supports reports whether a Client reads URLs of a scheme, which is given in lower case.
func Supports(scheme string) bool { return scheme == "http" || scheme == "https" }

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
