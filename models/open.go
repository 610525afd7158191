package models

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/file/modelfile"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/internal/remote/hub"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/vision"
)

// errNotBuiltIn means that a library's architecture has no family here.
var errNotBuiltIn = errors.New("not built in")

// OpenConfig says how to open a model. Its zero value works.
type OpenConfig struct {
	// Architecture, if set, is the one of [Names] that the model must have.
	Architecture string
	// Edit, if set, may change a state dict before a model is made of it, as by renaming its weights.
	// Taking a prefix off the names of one network chooses it, and leaves out its projection head and all beside it.
	// It is not called for a folder that [Model.Save] wrote, nor for an ONNX file.
	Edit func(weights map[string]tensor.Tensor) error

	// Preprocess and Labels are for a file that does not give its own: a state dict, or an ONNX file from elsewhere.
	// Each field of Preprocess that is set takes the place of the usual one.
	Preprocess vision.Preprocess
	Labels     []string

	Notice   func(string)                         // if set, it is told of what had to be assumed
	Progress func(file string, done, total int64) // if set, it follows downloads; a total below 1 is unknown
}

func (c *OpenConfig) noticef(format string, args ...any) {
	if c.Notice != nil {
		c.Notice(fmt.Sprintf(format, args...))
	}
}

// Open returns the model that spec names, which is one of:
//
//   - a folder that [Model.Save] wrote;
//   - "hf://OWNER/NAME[@REVISION]", a model of timm or transformers on the Hugging Face Hub;
//   - a folder that holds such a model, with its config.json;
//   - a file from torch.save, or a safetensors file, whose network may lie under a prefix, beside other tensors;
//   - an ONNX file, or a repository or folder that has one and no weights of a built-in architecture;
//   - the URL of any such file or folder. A folder's ends in a slash, except in an object store, for which the program
//     must import package objectstore.
//
// A file that does not give its preprocessing gets c's, or else the usual. The [Kind] of an ONNX file is told from its
// graph, unless [Model.Export] wrote it.
//
// The Hub's models follow Hugging Face's environment variables, and share its cache.
//
// # Published models
//
// A model of timm is prepared as its pretrained_cfg says, without the "test_" values, in the crop mode center or
// squash. Its labels are label_names, or their label_descriptions. A model of transformers has the image processor of
// ConvNext, ViT or Bit, from processor_config.json or preprocessor_config.json, and the labels of id2label. The weights
// are model.safetensors, or else pytorch_model.bin, whole or in up to 1,024 shards. A backbone gives what timm does
// with num_classes=0, or transformers' pooler_output, or the class token of a ViT that has no pooler.
//
// # ONNX files
//
// A repository's or a folder's ONNX file is model.onnx or onnx/model.onnx, or a folder's only one. The configuration
// beside it gives the labels and the preprocessing, whatever the architecture.
//
// A file takes images if its only input is float32 of shape [batch, 1 or 3, side, side]. A fixed batch is made free, if
// its images are treated alike and alone. The usual preprocessing is ImageNet's for three channels and MNIST's for one,
// scaled to any side that the file fixes. It is a [Classifier] if its only output is float32 of shape [batch, classes],
// and is not the result of a layer norm, a tanh or a sigmoid of several values. With c.Labels, one that ends in such a
// sigmoid is a classifier too, but cannot be trained. A final softmax gives the probabilities.
//
// These initializers are taken for constants, and are never trained:
//
//   - single numbers other than biases, and whatever meets the input, element by element, before the first layer;
//   - divisors, exponents, bounds, what is subtracted, and what is added under a square root;
//   - masks, which hold only 0 and 1, or only 0 and one number of −100 or less;
//   - those whose names end in the word mean, std, var, variance, eps, epsilon, mask, filt, sin or cos.
//
// Equal vectors that an exporter stored once, and named by Identity, train apart.
func Open(ctx context.Context, spec string, c OpenConfig) (*Model, error) {
	switch {
	case hub.IsModel(spec):
		m, err := openHub(ctx, spec, &c)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", spec, err)
		}
		return m, nil
	case remote.IsURL(spec) && (hubHint(spec) == "" || strings.Contains(spec, "/resolve/")):
		return openURL(ctx, spec, &c)
	}
	info, err := os.Stat(spec)
	if err != nil {
		return nil, fmt.Errorf("%w%s", err, hubHint(spec))
	}
	if !info.IsDir() {
		return openFile(spec, &c)
	}
	return openFolder(spec, onnxFiles(spec), &c, func(name string) (string, error) {
		path := filepath.Join(spec, name)
		_, err := os.Stat(path)
		return path, err
	})
}

// openFolder makes a model of a folder, whose ONNX files are graphs. Its files need only be there once they are found.
func openFolder(dir string, graphs []string, c *OpenConfig, findExact finder) (*Model, error) {
	find := func(name string) (string, error) {
		if name == plainONNXFile && len(graphs) == 1 {
			name = graphs[0]
		}
		return findExact(name)
	}
	_, err := find(infoFile)
	if err == nil {
		return openSaved(dir, find, c)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}

	if _, err := find(configFile); errors.Is(err, fs.ErrNotExist) && len(graphs) == 0 {
		if _, err := findONNX(find); errors.Is(err, fs.ErrNotExist) {
			return Load(dir) // which says what it lacks
		}
	}
	m, err := openRepository(dir, find, c)
	ambiguous := len(graphs) > 1 && !slices.Contains(graphs, plainONNXFile)
	if ambiguous && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNotBuiltIn)) {
		return nil, fmt.Errorf("%s has several ONNX files: name one of %s", dir, classes.List(graphs))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return m, nil
}

// openSaved is openFolder, for one that [Model.Save] wrote.
func openSaved(dir string, find finder, c *OpenConfig) (*Model, error) {
	stored, err := readManifest(dir)
	if err != nil {
		return nil, err
	}
	names := []string{weightsFile}
	if stored.Graph != "" {
		names = append(names, stored.graphFile())
	}
	for _, name := range names {
		if _, err := find(name); err != nil && !errors.Is(err, fs.ErrNotExist) { // Load reports one that is missing
			return nil, err
		}
	}
	m, err := Load(dir)
	if err != nil {
		return nil, err
	}
	if err := c.checkArchitecture(m.Architecture.Name); err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return m, nil
}

// hubName captures OWNER/NAME, alone or in the address of a page of the Hub.
var hubName = regexp.MustCompile(`^(?:https?://)?(?:huggingface|hf)\.co/([\w-]+/[\w.-]+)|^([\w-]+/[\w.-]+)$`)

// hubHint returns advice for a path that does not exist and looks like a model on the Hub, or else "".
func hubHint(spec string) string {
	match := hubName.FindStringSubmatch(spec)
	isFile := modelfile.HasExtension(spec)
	if _, err := os.Stat(filepath.Dir(spec)); match == nil || err == nil || isFile && match[1] == "" {
		return ""
	}
	return "; for a model on the Hugging Face Hub, write " + hub.Scheme + match[1] + match[2]
}

func (c *OpenConfig) checkArchitecture(found string) error {
	if c.Architecture != "" && c.Architecture != found {
		return fmt.Errorf("it holds a %s, and a %s was asked for", found, c.Architecture)
	}
	return nil
}

func (c *OpenConfig) edit(weights map[string]tensor.Tensor) error {
	if c.Edit == nil {
		return nil
	}
	return c.Edit(weights)
}

func openHub(ctx context.Context, spec string, c *OpenConfig) (*Model, error) {
	repo, err := hub.Open(spec)
	if err != nil {
		return nil, err
	}
	repo.Notice = c.Notice
	repo.Progress = c.Progress
	m, err := openRepository(spec, func(name string) (string, error) { return repo.File(ctx, name) }, c)
	if err != nil {
		return nil, err
	}
	if err := repo.Keep(); err != nil {
		c.noticef("warning: %s will not open without the Hub: %v", spec, err)
	}
	return m, nil
}

// openRepository makes a model of the weights that a library saved, or if it cannot, of an ONNX file among them.
func openRepository(spec string, find finder, c *OpenConfig) (*Model, error) {
	m, err := openPretrained(spec, find, c)
	if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errNotBuiltIn) {
		return m, err
	}
	path, findErr := findONNX(find)
	switch {
	case findErr == nil:
		return openONNX(path, find, c)
	case errors.Is(findErr, fs.ErrNotExist):
		return nil, err
	}
	return nil, errors.Join(fmt.Errorf("looking for an ONNX file: %w", findErr), err)
}
