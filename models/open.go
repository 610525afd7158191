package models

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/remote/hub"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/tensor/safetensors"
	"github.com/gaggle-ml/gaggle/tensor/torch"
	"github.com/gaggle-ml/gaggle/vision"
)

// errNotBuiltIn means that a library's architecture has no family here.
var errNotBuiltIn = errors.New("not built in")

// OpenConfig says how to open a model. Its zero value works.
type OpenConfig struct {
	// Architecture, if set, is the one of [Names] that the model must have.
	Architecture string
	// Edit, if set, may change a state dict before a model is made of it, as [AddHead] does.
	// It is not called for a folder that [Model.Save] wrote.
	Edit func(weights map[string]tensor.Tensor) error

	// Preprocess and Labels are for a file that does not give its own: a state dict, or an ONNX file from elsewhere.
	// Each field of Preprocess that is set takes the place of the usual one.
	Preprocess vision.Preprocess
	Labels     []string

	Notice   func(string)                         // if set, it is told of what had to be assumed
	Progress func(file string, done, total int64) // if set, it follows downloads; total is -1 if it is unknown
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
//   - a file from torch.save, or a safetensors file. It gets its architecture's usual preprocessing.
//
// Downloads follow Hugging Face's environment variables, and share its cache.
func Open(ctx context.Context, spec string, c OpenConfig) (*Model, error) {
	if strings.HasPrefix(spec, hub.Scheme) {
		m, err := openHub(ctx, spec, &c)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", spec, err)
		}
		return m, nil
	}
	info, err := os.Stat(spec)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return openFile(spec, &c)
	}

	find := func(name string) (string, error) {
		path := filepath.Join(spec, name)
		_, err := os.Stat(path)
		return path, err
	}
	_, ownErr := find(infoFile)
	_, configErr := find(configFile)
	if errors.Is(ownErr, fs.ErrNotExist) && configErr == nil {
		m, err := openPretrained(find, &c)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", spec, err)
		}
		return m, nil
	}
	m, err := Load(spec)
	if err != nil {
		return nil, err
	}
	if err := c.checkArchitecture(m.Architecture.Name); err != nil {
		return nil, fmt.Errorf("%s: %w", spec, err)
	}
	return m, nil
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
	m, err := openPretrained(func(name string) (string, error) { return repo.File(ctx, name) }, c)
	if err != nil {
		return nil, err
	}
	if err := repo.Keep(); err != nil {
		c.noticef("warning: %s will not open without the Hub: %v", spec, err)
	}
	return m, nil
}

// openFile makes a model of a bare state dict.
func openFile(path string, c *OpenConfig) (*Model, error) {
	weights, err := readStateDict(path)
	if err != nil {
		return nil, err
	}
	if err := c.edit(weights); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	m, err := FromWeights(c.Architecture, weights)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// readStateDict reads a file that torch.save wrote, or a safetensors file.
func readStateDict(path string) (map[string]tensor.Tensor, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	head := make([]byte, 32)
	_, _ = io.ReadFull(f, head) // the reader of the format reports a file that is short

	// A safetensors file has JSON from its ninth byte on. A damaged one goes by its extension.
	zipOrPickle := string(head[:2]) == "PK" || head[0] == 0x80
	named := strings.HasSuffix(strings.ToLower(path), ".safetensors")
	if head[8] == '{' || named && !zipOrPickle {
		weights, err := safetensors.ReadFile(path)
		return torch.TrimPrefixes(weights), err
	}
	return torch.ReadFile(path)
}
