package train

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/internal/mix"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train/internal/featurecache"
	"github.com/gaggle-ml/gaggle/vision"
)

// The variable that bounds the cache of features, and its default.
const sizeVariable, defaultCacheSize = "GAGGLE_FEATURES_SIZE", "10GB"

// A featureStore is a cache whose failures are only warnings.
type featureStore struct {
	cache  *featurecache.Cache // nil if there is no place for one
	dir    string
	size   string // its limit, as it was given
	failed bool   // whether writing has, and so has ended
	notice func(string)
}

// openFeatureStore opens the cache of the backbone that a plan runs.
func openFeatureStore(h halves, plan *nn.Inference, notice func(string)) (*featureStore, error) {
	s := &featureStore{size: cmp.Or(os.Getenv(sizeVariable), defaultCacheSize), notice: notice}
	limit, err := remote.ParseSize(s.size)
	if err != nil {
		return nil, fmt.Errorf("%s is %q: %w", sizeVariable, s.size, err)
	}
	rounding, err := roundingOf(h, plan)
	if err != nil {
		return nil, err
	}
	root, err := remote.CacheDir()
	if err != nil {
		s.fail(err)
		return s, nil
	}

	s.dir = filepath.Join(root, "features")
	key := contentKey(fmt.Sprint(featurecache.Format, h.id, imagefile.DecoderVersion), rounding)
	s.cache = featurecache.Open(featurecache.Config{Dir: s.dir, Limit: limit}, key, h.head.Input()[0])
	return s, nil
}

// roundingOf returns the features of an image of noise. They tell apart the instruction sets and the versions of Gaggle
// that round differently, so that a stored vector has the very bytes that this process would compute.
// A GPU may round differently in each run, so all count as one.
func roundingOf(h halves, plan *nn.Inference) ([]byte, error) {
	if h.backbone.Net.Device() != nil {
		return nil, nil
	}
	var noise vision.Image
	noise.Reset(61, 47, 3)
	for i := range noise.Pix {
		noise.Pix[i] = byte(mix.Hash(uint64(i)))
	}
	input := make([]float32, inputSize(h.backbone.Preprocess))
	if err := h.backbone.Preprocess.Apply(input, &noise); err != nil {
		return nil, err
	}
	vector := make([]float32, h.head.Input()[0])
	err := plan.Run(vector, input)
	return tensor.Of(vector).Bytes(), err
}

func inputSize(p vision.Preprocess) int { return len(p.Mean) * p.Crop * p.Crop }

// contentKey returns the key of some bytes of a kind.
func contentKey(kind string, content []byte) featurecache.Key {
	h := sha256.New()
	h.Write([]byte(kind + "\n"))
	h.Write(content)
	return featurecache.Key(h.Sum(nil))
}

func pixelsKey(m *vision.Image) featurecache.Key {
	return contentKey(fmt.Sprint(m.Width, m.Height, m.Channels), m.Pix)
}

func (s *featureStore) get(key featurecache.Key, vector []float32) bool {
	return s.cache != nil && s.cache.Get(key, vector)
}

func (s *featureStore) put(key featurecache.Key, vector []float32) {
	if !s.failed {
		s.fail(s.cache.Put(key, vector))
	}
}

// fail ends the writing, if err is the first error.
func (s *featureStore) fail(err error) {
	if err == nil || s.failed {
		return
	}
	if errors.Is(err, featurecache.ErrFull) {
		err = fmt.Errorf("%s may take %s; set %s to more", s.dir, s.size, sizeVariable)
	}
	s.failed = true
	s.notice(fmt.Sprint("warning: cannot keep all the features, so the next run will compute some again: ", err))
}

func (s *featureStore) close() {
	if s.cache == nil {
		return
	}
	s.fail(s.cache.Close())
	if n := s.cache.Damaged(); n > 0 {
		s.notice(fmt.Sprintf("warning: the features of %d images were damaged in %s, and were computed again", n, s.dir))
	}
}
