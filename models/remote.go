package models

// This file opens a model behind a URL. Its files are fetched into a cache, and linked under their own names into a
// temporary folder, from which they are read as any others are.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/file/modelfile"
	"github.com/gaggle-ml/gaggle/internal/remote"
	"github.com/gaggle-ml/gaggle/internal/remote/shardcache"
)

// cacheSize bounds the copies of models' files. They have a cache of their own, so as not to evict any shards.
const cacheSize = 32 << 30

// A mirror is a temporary folder of the remote files that have been asked for.
type mirror struct {
	ctx    context.Context
	config *OpenConfig
	cache  *shardcache.Cache
	dir    string
	held   []*shardcache.File // so that none is evicted before it is read
}

func openURL(ctx context.Context, address string, c *OpenConfig) (*Model, error) {
	if err := remote.Check(address); err != nil {
		return nil, err
	}
	root, err := remote.CacheDir()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "gaggle-model-")
	if err != nil {
		return nil, err
	}
	cache := &shardcache.Cache{Dir: filepath.Join(root, "weights"), Limit: cacheSize, Timeout: remote.DefaultStall}
	r := &mirror{ctx: ctx, config: c, cache: cache, dir: dir}
	defer r.close()

	shown := remote.Redact(address)
	isFolder, graphs, err := look(ctx, address)
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", shown, err)
	}
	var m *Model
	if isFolder {
		m, err = r.openFolder(address, graphs)
	} else {
		m, err = r.openFile(address)
		shown, _ = path.Split(shown)
	}
	if err != nil {
		return nil, rewordedError{err, strings.ReplaceAll(err.Error(), dir, strings.TrimSuffix(shown, "/"))}
	}
	return m, nil
}

// A rewordedError names remote files by their addresses, and not by their copies.
type rewordedError struct {
	cause error
	text  string
}

func (e rewordedError) Error() string { return e.text }
func (e rewordedError) Unwrap() error { return e.cause }

// look reports whether an address is that of a folder, and returns its ONNX files if it can be listed.
func look(ctx context.Context, address string) (isFolder bool, graphs []string, err error) {
	if !remote.CanList(address) || modelfile.HasExtension(address) {
		return strings.HasSuffix(remote.Redact(address), "/"), nil, nil
	}
	objects, err := remote.Client{}.List(ctx, address)
	for _, o := range objects {
		if !strings.Contains(o.Name, "/") && isONNXName(o.Name) {
			graphs = append(graphs, o.Name)
		}
	}
	return len(objects) > 0 || strings.HasSuffix(address, "/"), graphs, err
}

func (r *mirror) openFile(address string) (*Model, error) {
	name := path.Base(remote.Redact(address))
	file, err := r.fetch(address, name)
	if err != nil {
		return nil, err
	}
	if hasExtension(name, ".onnx") {
		for _, data := range externalDataNames(name) {
			beside, err := remote.Resolve(address, data)
			if err == nil {
				_, err = r.fetch(beside, data)
			}
			// A server may refuse what it does not have. If the graph needs the file, reading it says so.
			if _, refused := errors.AsType[*remote.StatusError](err); err != nil && !refused {
				return nil, err
			}
		}
	}
	return openFile(file, r.config)
}

func (r *mirror) openFolder(address string, graphs []string) (*Model, error) {
	return openFolder(r.dir, graphs, r.config, func(name string) (string, error) {
		return r.fetch(remote.Join(address, name), name)
	})
}

// fetch gives the file at an address a name in the mirror, and returns its path there.
func (r *mirror) fetch(address, name string) (string, error) {
	link := filepath.Join(r.dir, name)
	if _, err := os.Lstat(link); !errors.Is(err, fs.ErrNotExist) {
		return link, err
	}
	file, _, err := r.cache.Fetch(r.ctx, address, r.config.Progress)
	if err != nil {
		return "", fmt.Errorf("%s: %w", remote.Redact(address), err)
	}
	r.held = append(r.held, file)
	target, err := filepath.Abs(file.Name())
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(link), 0o777); err != nil {
		return "", err
	}
	return link, os.Symlink(target, link)
}

func (r *mirror) close() {
	_ = os.RemoveAll(r.dir)
	for _, file := range r.held {
		_ = file.Close()
	}
}
