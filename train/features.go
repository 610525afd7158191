package train

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/internal/engine/graph"
	"github.com/gaggle-ml/gaggle/internal/engine/link"
	"github.com/gaggle-ml/gaggle/internal/engine/memory"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
)

// Features are a dataset together with the vector that a model's last layer reads for each image. [Extract] makes them.
//
// Given Features of its own backbone, [Evaluate], and [New] with [Config.HeadOnly], read no image. Matching their
// classes keeps them Features. They are safe for concurrent use.
type Features struct {
	examples   examples
	table      *featureTable
	rows       []int         // the table's, for each sample; nil if they are the same
	numberings []numbering   // that the table's labels go through, in order
	head       *models.Model // which Head copies

	moments func() moments // measures them once
}

// newFeatures completes a view.
func newFeatures(f Features) *Features {
	f.moments = sync.OnceValue(f.measure)
	return &f
}

// A featureTable holds what Extract found. Views of it share it.
type featureTable struct {
	backbone string // see backboneID
	width    int
	values   []float32 // outside the heap, and valid while the table is reachable
	labels   []int64
	damage   map[int]error // why each row that has no vector has none
	computed int
}

func newFeatureTable(backbone string, rows, width int) (*featureTable, error) {
	block, err := memory.Map(fmt.Sprintf("holding %d features for each of %d images", width, rows), rows*width)
	if err != nil {
		return nil, err
	}
	t := &featureTable{backbone: backbone, width: width, values: block.Floats}
	t.labels = make([]int64, rows)
	t.damage = map[int]error{}
	runtime.AddCleanup(t, (*memory.Block).Free, block)
	return t, nil
}

func (t *featureTable) vector(row int) []float32 { return t.values[row*t.width:][:t.width] }

// Len returns the number of samples.
func (f *Features) Len() int { return f.examples.Len() }

// Read reads an image from the dataset.
func (f *Features) Read(ctx context.Context, i int, dst *data.Example) error {
	return f.examples.Read(ctx, i, dst)
}

// Encoded returns the dataset's images as files, if it has them: see [data.EncodedOf].
func (f *Features) Encoded() data.Dataset[data.Encoded] { return data.EncodedOf(f.examples) }

// Labels returns the names of the dataset's classes, if they have any.
func (f *Features) Labels() []string { return data.Labels(f.examples) }

// String returns the dataset's name.
func (f *Features) String() string { return nameOf(f.examples) }

// Computed returns how many images Extract ran the backbone on, over all ranks. The cache had the others.
func (f *Features) Computed() int { return f.table.computed }

// Subset is like [data.Subset], but keeps the features.
func (f *Features) Subset(rows []int) *Features {
	inTable := make([]int, len(rows))
	for i, row := range rows {
		inTable[i] = f.tableRow(row)
	}
	view := *f
	view.examples = data.Subset(f.examples, rows)
	view.rows = inTable
	return newFeatures(view)
}

func (f *Features) renumbered(n numbering) *Features {
	view := *f
	view.examples = renumber(f.examples, n.numbers, n.classes)
	view.numberings = append(slices.Clip(f.numberings), n)
	return newFeatures(view)
}

// tableRow returns the table's row for a sample, or -1 if there is no such sample.
func (f *Features) tableRow(i int) int {
	switch {
	case i < 0 || i >= f.Len():
		return -1
	case f.rows == nil:
		return i
	}
	return f.rows[i]
}

// readVector copies a sample's vector to dst, and returns its label.
func (f *Features) readVector(i int, dst []float32) (label int, err error) {
	t, row := f.table, f.tableRow(i)
	if row < 0 {
		return 0, errors.New("the subset names a sample that the data does not have")
	}
	if err := t.damage[row]; err != nil {
		return 0, err
	}
	label = int(t.labels[row])
	for _, n := range f.numberings {
		if err := n.apply(&label); err != nil {
			return 0, err
		}
	}
	copy(dst, t.vector(row))
	runtime.KeepAlive(t)
	return label, nil
}

// headName is the architecture of a model that is only a last layer.
const headName = "last_layer"

// Head returns the last layer that Extract found, as a model of its own, which is cheap to clone. With these Features,
// it takes the whole model's place in [Evaluate] and [New]. Its weights have the names that they have in that model.
func (f *Features) Head() (*models.Model, error) { return f.head.Clone() }

// withHead returns a view whose Head is a layer with the classes of m.
func (f *Features) withHead(m *models.Model, layer *nn.Net) *Features {
	info := models.Info{
		Architecture: models.Architecture{Name: headName, Classes: m.Architecture.Classes},
		Kind:         models.TensorModel,
		Labels:       slices.Clone(m.Labels),
	}
	view := *f
	view.head = &models.Model{Info: info, Net: layer}
	return &view
}

// isHead reports whether a model came from [Features.Head].
func isHead(m *models.Model) bool {
	return m.Kind == models.TensorModel && m.Architecture.Name == headName
}

// halves are a classifier, cut before its last layer.
type halves struct {
	backbone *models.Model // nil if the model is only a head
	id       string        // the backbone's
	head     *nn.Net
}

func split(m *models.Model) (halves, error) {
	if isHead(m) {
		return halves{head: m.Net}, nil
	}
	if err := checkInput(m, false); err != nil {
		return halves{}, err
	}
	backbone, head, err := m.Split()
	if err != nil {
		return halves{}, err
	}
	id, err := backboneID(backbone)
	return halves{backbone, id, head}, err
}

// stored returns d, if that holds the features that the head reads, or else nil.
func (h halves) stored(d examples) *Features {
	f, ok := d.(*Features)
	if !ok || f.table.width != h.head.Input()[0] || h.backbone != nil && f.table.backbone != h.id {
		return nil
	}
	return f
}

// storedFeatures returns a model's last layer and d, if that holds the features that the layer reads.
func storedFeatures(m *models.Model, d examples) (*nn.Net, *Features) {
	if _, ok := d.(*Features); !ok {
		return nil, nil
	}
	parts, err := split(m)
	if err != nil { // a model with no last layer still reads images
		return nil, nil
	}
	return parts.head, parts.stored(d)
}

// backboneID returns a checksum of a backbone's preprocessing, graph and weights.
func backboneID(m *models.Model) (string, error) {
	g := link.Graph(m.Net)
	encoded, err := link.EncodeStored(g, "weights", nil)
	if err != nil {
		return "", err
	}
	h := sha256.New()
	h.Write(fmt.Appendf(nil, "%+v %x", m.Preprocess, sha256.Sum256(encoded)))
	for _, p := range g.Params { // one at a time, so that there is never a second copy of them all
		weights, err := link.View(m.Net, &graph.Graph{Params: []*graph.Param{p}}).(*nn.Net).Weights()
		if err != nil {
			return "", err
		}
		h.Write(weights[p.Name].Bytes())
	}
	return fmt.Sprintf("%x", h.Sum(nil)), nil
}
