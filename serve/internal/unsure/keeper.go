// Package unsure saves the image files that a classifier was least sure of, in a folder for each predicted class.
package unsure

import (
	"bytes"
	"log"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Sure is the confidence from which an image is never kept.
	Sure = 0.8

	maxFiles     = 1000
	maxBytes     = 256 << 20
	maxFileBytes = 16 << 20
	maxPending   = 32 << 20 // in bytes, that wait to be written

	// A full folder is listed again this often, since someone may have emptied it, or another server have added to it.
	rescanInterval = 10 * time.Second
)

// An Image is a file, and the model's answer for it.
type Image struct {
	Content    []byte
	Label      string
	Confidence float32
}

// A Keeper writes in the background, and drops what it cannot write in time. It is safe for concurrent use.
type Keeper struct {
	log          *log.Logger
	bar          atomic.Pointer[bar]
	pendingBytes atomic.Int64 // with those of the image that is being written

	mu      sync.Mutex
	pending []Image
	writing bool // whether a goroutine is draining pending
	writer  sync.WaitGroup

	// These belong to that goroutine.
	folder  folder
	failing bool
}

// A bar is the confidence that an image must be below, until some time, to be worth a copy.
type bar struct {
	confidence float32
	until      time.Time
}

// New returns a keeper of a folder, which it makes when it first needs it.
func New(dir string, logger *log.Logger) *Keeper {
	return &Keeper{log: logger, folder: folder{dir: dir, maxFiles: maxFiles, maxBytes: maxBytes}}
}

// Offer copies an image if it may be kept. It never waits for the disk, and for most images takes no lock.
func (k *Keeper) Offer(image Image, now time.Time) {
	if image.Confidence >= Sure || len(image.Content) > maxFileBytes {
		return
	}
	if b := k.bar.Load(); b != nil && image.Confidence >= b.confidence && now.Before(b.until) {
		return
	}

	if k.pendingBytes.Add(cost(image)) > maxPending {
		k.pendingBytes.Add(-cost(image))
		return
	}
	image.Content = bytes.Clone(image.Content)

	k.mu.Lock()
	defer k.mu.Unlock()
	k.pending = append(k.pending, image)
	if !k.writing {
		k.writing = true
		k.writer.Go(k.drain)
	}
}

// cost returns an image's share of maxPending. It has a floor, so that no more wait than a folder holds.
func cost(image Image) int64 { return int64(max(len(image.Content), maxPending/maxFiles)) }

// Wait returns once the images that were offered have been written or dropped. No Offer may be under way.
func (k *Keeper) Wait() { k.writer.Wait() }

func (k *Keeper) drain() {
	for image, ok := k.next(); ok; image, ok = k.next() {
		k.keep(image)
		k.pendingBytes.Add(-cost(image))
	}
}

// next takes the oldest pending image. If there is none, the writer must end.
func (k *Keeper) next() (Image, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.pending) == 0 {
		k.writing = false
		return Image{}, false
	}
	image := k.pending[0]
	k.pending[0] = Image{}
	k.pending = k.pending[1:]
	return image, true
}

// keep writes an image, and raises the bar if the folder is full or cannot be written.
func (k *Keeper) keep(image Image) {
	f := &k.folder
	if time.Since(f.scanned) >= rescanInterval {
		f.scan()
	}
	full, err := f.add(image)
	until := f.scanned.Add(rescanInterval)
	switch {
	case err != nil:
		k.bar.Store(&bar{0, until})
		if !k.failing {
			k.log.Printf("cannot keep unsure images: %v", err)
		}
	case full:
		k.bar.Store(&bar{f.surest(), until})
	}
	k.failing = err != nil
}
