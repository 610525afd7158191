package train

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/dist"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/scores"
	"github.com/gaggle-ml/gaggle/internal/file/imagefile"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/train/internal/featurecache"
	"github.com/gaggle-ml/gaggle/vision"
)

// ExtractConfig says how to extract features.
type ExtractConfig struct {
	Threads  int         // 0 means GOMAXPROCS
	Workers  int         // goroutines that load images ahead
	MaxSkips int         // how many damaged samples each rank may pass over; using one is still an error, or a skip
	Group    *dist.Group // the ranks that share the work, each with the same model; nil means this process alone

	Progress func(done, total int) // called after each batch, with the samples of all ranks
	Notice   func(string)          // told if the cache is damaged, full or cannot be written
}

// Extract runs a classifier's backbone, which is all but its last layer, once on each image. Every rank gets all the
// features, or [ErrStopped] if the context of any ends.
//
// Features are kept under $GAGGLE_CACHE, so only images that this backbone has not seen cost time, even after a kill.
// They take up to $GAGGLE_FEATURES_SIZE there, or 10 GB. What the cache holds never changes the result on a CPU.
//
// An image is known by its file's bytes, or else by its pixels, so it may be renamed, relabelled or packed into shards.
// A backbone is known by its graph, weights and preprocessing. The features that were least recently used go first. If
// the cache is damaged, too small or cannot be written, Extract gives notice, and computes what it lacks.
func Extract(ctx context.Context, m *models.Model, d data.Dataset[data.Example], c ExtractConfig) (*Features, error) {
	if d.Len() == 0 {
		return nil, errors.New("there are no samples to extract features from")
	}
	parts, err := split(m)
	if err != nil {
		return nil, err
	}
	f, err := parts.features(ctx, d, c)
	if err != nil {
		return nil, err
	}
	return f.withHead(m, parts.head), nil
}

// features returns the features of a dataset that is not empty. It extracts them, unless the dataset has them.
func (h halves) features(ctx context.Context, d examples, c ExtractConfig) (*Features, error) {
	if f := h.stored(d); f != nil {
		return f, nil
	}
	if h.backbone == nil {
		return nil, errors.New("a last layer alone takes only the Features that it came from")
	}
	if f, ok := d.(*Features); ok { // of another backbone
		d = f.examples
	}
	if c.Notice == nil {
		c.Notice = func(string) {}
	}

	x := &extraction{config: c, ranks: newRanks(ctx, c.Group), examples: d, preprocess: h.backbone.Preprocess}
	defer x.close()
	if err := x.ranks.firstError(x.open(h)); err != nil {
		return nil, err
	}
	if err := x.run(ctx); err != nil {
		return nil, err
	}
	if err := x.gather(); err != nil {
		return nil, err
	}
	return newFeatures(Features{examples: d, table: x.table}), nil
}

// An extraction fills a table with this rank's share of the features. It is the [data.Rows] of its own loader, whose
// workers copy from the cache what that has, and prepare the other images for the backbone.
type extraction struct {
	config     ExtractConfig
	ranks      *ranks
	examples   examples
	encoded    data.Dataset[data.Encoded] // nil if the images are stored as pixels
	ids        imagefile.IDs              // nil unless a cache has the digests of those files
	preprocess vision.Preprocess

	plan    *nn.Inference
	maxRows int // that the plan takes
	cache   *featureStore
	table   *featureTable
	missing []featurecache.Key // of each row that the cache lacks, and else zero

	buffers sync.Pool  // of *imageBuffers
	mu      sync.Mutex // guards table.damage
}

type imageBuffers struct {
	id      imagefile.ID
	encoded data.Encoded
	example data.Example
}

// open checks that the ranks agree, and makes the table, the plan and the cache.
func (x *extraction) open(h halves) error {
	own := settings{}
	own.set("backbone", digest(h.id))
	own.set("data", x.Len(), "samples", "("+digest(data.Edges(x.examples))+")")
	if err := x.ranks.compare(own); err != nil {
		return err
	}

	var err error
	x.table, err = newFeatureTable(h.id, x.Len(), h.head.Input()[0])
	if err != nil {
		return err
	}
	x.missing = make([]featurecache.Key, x.Len())
	x.encoded = data.EncodedOf(x.examples)
	x.ids = imagefile.CachedIDs(x.encoded)
	x.buffers.New = func() any { return new(imageBuffers) }

	x.maxRows = inferenceRows(graph.Size(h.backbone.Net.Input()), x.Len())
	x.plan, err = h.backbone.Net.Inference(nn.PlanConfig{MaxBatch: x.maxRows, Threads: x.config.Threads})
	if err != nil {
		return err
	}
	x.cache, err = openFeatureStore(h, x.plan, x.config.Notice)
	return err
}

func (x *extraction) close() {
	if x.plan != nil {
		x.plan.Close()
	}
	if x.cache != nil {
		x.cache.close()
	}
}

func (x *extraction) run(ctx context.Context) error {
	loader := x.ranks.loaderOnce(x.Len(), x.maxRows, x.config.Workers, x.config.MaxSkips)
	loader.Rows = x
	if shards, ok := x.examples.(data.Sharded); ok {
		loader.Rows = struct {
			data.Rows
			data.Sharded
		}{x, shards}
	}

	outputs := make([]float32, x.maxRows*x.table.width)
	done := 0
	for batch, loadErr := range loader.Epoch(ctx, 0) {
		if _, err := x.ranks.vote(ctx, batch, loadErr, 1, false); err != nil {
			return err
		}
		if err := x.compute(batch, outputs); err != nil {
			return err
		}
		done += batch.Total
		if x.config.Progress != nil {
			x.config.Progress(done, x.Len())
		}
	}
	return nil
}

// compute runs the backbone on those rows of a batch that the cache lacks, and stores their vectors.
func (x *extraction) compute(b *data.Batch, outputs []float32) error {
	size, rows := x.RowSize(), 0
	for row, sample := range b.Samples {
		if x.missing[sample] == (featurecache.Key{}) {
			continue
		}
		if rows < row {
			b.Samples[rows] = sample
			copy(b.Input[rows*size:], b.Input[row*size:][:size])
		}
		rows++
	}
	if err := x.plan.Run(outputs, b.Input[:rows*size]); err != nil {
		return err
	}

	for row, sample := range b.Samples[:rows] {
		vector := x.table.vector(sample)
		copy(vector, outputs[row*len(vector):])
		if !scores.Finite(vector) {
			return fmt.Errorf("sample %d: the backbone's features are not finite", sample)
		}
		x.cache.put(x.missing[sample], vector)
	}
	x.table.computed += rows
	return nil
}

func (x *extraction) Len() int { return x.examples.Len() }

func (x *extraction) RowSize() int { return inputSize(x.preprocess) }

// ReadRow leaves a sample's label in the table, and gives the loader 0.
func (x *extraction) ReadRow(ctx context.Context, i int, input []float32) (int, error) {
	b := x.buffers.Get().(*imageBuffers)
	defer x.buffers.Put(b)
	err := x.load(ctx, i, b, input)
	if errors.Is(err, data.ErrDamaged) {
		x.mu.Lock()
		defer x.mu.Unlock()
		x.table.damage[i] = err
	}
	return 0, err
}

// load puts a sample's vector in the table if the cache has it, and else its preprocessed image in input.
func (x *extraction) load(ctx context.Context, i int, b *imageBuffers, input []float32) error {
	key, err := x.identify(ctx, i, b)
	if err != nil || x.cache.get(key, x.table.vector(i)) {
		return err
	}
	if x.encoded == nil {
		x.missing[i] = key
		return x.preprocess.Apply(input, &b.example.Image)
	}

	if x.ids != nil {
		if err := x.encoded.Read(ctx, i, &b.encoded); err != nil {
			return err
		}
	}
	if err := x.preprocess.ApplyFile(input, b.encoded.File); err != nil {
		return cmp.Or(x.examples.Read(ctx, i, &b.example), err) // the dataset's own error names the file
	}
	x.missing[i] = imagefile.Digest(b.encoded.File) // not key, since the file may just have been replaced
	return nil
}

// identify puts a sample's label in the table, and returns its key. Without x.ids, it leaves the sample in b.
func (x *extraction) identify(ctx context.Context, i int, b *imageBuffers) (featurecache.Key, error) {
	if x.ids != nil {
		err := x.ids.Read(ctx, i, &b.id)
		x.table.labels[i] = int64(b.id.Label)
		return b.id.Digest, err
	}
	if x.encoded != nil {
		err := x.encoded.Read(ctx, i, &b.encoded)
		x.table.labels[i] = int64(b.encoded.Label)
		return imagefile.Digest(b.encoded.File), err
	}
	err := x.examples.Read(ctx, i, &b.example)
	x.table.labels[i] = int64(b.example.Label)
	return pixelsKey(&b.example.Image), err
}

// gather gives every rank the rows of all. A rank's table is zero in the others' rows, so a sum does that.
func (x *extraction) gather() error {
	r, t := x.ranks, x.table
	defer runtime.KeepAlive(t)
	if r.size == 1 {
		return nil
	}
	computed := []int64{int64(t.computed)}
	if err := sum(r, computed); err != nil {
		return err
	}
	t.computed = int(computed[0])
	if err := sum(r, t.labels); err != nil {
		return err
	}
	if err := sum(r, t.values); err != nil {
		return err
	}
	return x.gatherDamage()
}

func (x *extraction) gatherDamage() error {
	own := map[int]string{}
	for row, why := range x.table.damage {
		own[row] = why.Error()
	}
	text, err := json.Marshal(own)
	if err != nil {
		return err
	}
	for root := range x.ranks.size {
		received, err := x.ranks.broadcast(text, root)
		if err != nil {
			return err
		}
		var theirs map[int]string
		if err := json.Unmarshal(received, &theirs); err != nil {
			return err
		}
		for row, why := range theirs {
			x.table.damage[row] = data.Damaged(errors.New(why))
		}
	}
	return nil
}
