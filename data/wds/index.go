package wds

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

const (
	maxShards     = 1 << 20
	maxSamples    = min(1<<44, math.MaxInt)
	maxIndexBytes = 64 << 20 // in all the indexes of a dataset, unpacked
	maxIndexes    = 1 << 12  // that other indexes name
	maxNesting    = 8

	indexKind   = "wids-shard-index-v1"
	indexFormat = 1 // of what Gaggle adds to an index
)

var bom = []byte("\xef\xbb\xbf")

// An index is a wids index file.
type index struct {
	Kind     string   `json:"__kind__"`
	Version  int      `json:"wids_version"`
	Gaggle   *classes `json:"gaggle,omitempty"`
	Shards   []entry  `json:"shardlist"`
	Datasets []child  `json:"datasets,omitempty"`
	base     string   // wids ignores it, except in a nested dataset
}

// classes is what Gaggle adds to an index.
type classes struct {
	Format int      `json:"format"`
	Count  int      `json:"classes"`
	Labels []string `json:"labels,omitempty"`
	Field  string   `json:"field,omitempty"`
}

type entry struct {
	URL     string `json:"url"`
	Samples int    `json:"nsamples"`
	Size    int64  `json:"filesize,omitempty"`
	MD5     string `json:"md5sum,omitempty"`
}

// A child is a nested dataset.
type child struct {
	Source string  `json:"source_url"`
	Base   string  `json:"base"`
	Shards []entry `json:"shardlist"`
}

// UnmarshalJSON stops at the first bad entry, before a long list of empty ones can take memory.
func (e *entry) UnmarshalJSON(text []byte) error {
	type plain entry
	e.Samples = unknown
	if err := json.Unmarshal(text, (*plain)(e)); err != nil {
		return err
	}
	e.MD5 = strings.ToLower(e.MD5)
	if e.URL == "" || len(e.URL) > 4*maxName || e.Samples < 0 || e.Samples > maxMembers || e.Size < 0 || e.Size > maxMember {
		return fmt.Errorf("a shard needs a url, nsamples from 0 to %d, and a possible filesize; found %.80q with %d and %d",
			maxMembers, remote.Redact(e.URL), e.Samples, e.Size)
	}
	return nil
}

func (c *child) UnmarshalJSON(text []byte) error {
	type plain child
	if err := json.Unmarshal(text, (*plain)(c)); err != nil {
		return err
	} else if c.Source == "" && len(c.Shards) == 0 {
		return errors.New("a nested dataset needs a source_url or a shardlist")
	}
	return nil
}

func parseIndex(text []byte) (*index, error) {
	var file struct {
		index
		Base string `json:"base"`
	}
	if err := json.Unmarshal(text, &file); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
		}
		return nil, err
	}
	x := &file.index
	x.base = file.Base
	switch g := x.Gaggle; {
	case x.Version != 1:
		return nil, fmt.Errorf("expected a wids_version of 1, found %d", x.Version)
	case len(x.Shards)+len(x.Datasets) == 0:
		return nil, errors.New("it lists no shards")
	case g != nil && g.Format > indexFormat:
		return nil, fmt.Errorf("its classes are in format %d, and the newest known is %d: %w", g.Format, indexFormat, jsonfile.ErrNewer)
	case g != nil && (g.Count < len(g.Labels) || g.Count > maxClasses):
		return nil, fmt.Errorf("it records %d classes and %d labels", g.Count, len(g.Labels))
	}
	return x, nil
}

var errNotIndex = errors.New("not an index")

// readIndexText returns up to limit bytes of JSON, unpacked, or errNotIndex if the file begins as a tar does.
func readIndexText(ctx context.Context, at location, limit int) ([]byte, error) {
	src, err := at.open(ctx, "")
	if err != nil {
		return nil, err
	}
	defer src.Close()
	r, done, err := unpack(src)
	if err != nil {
		return nil, err
	}
	defer done()
	head, err := r.Peek(blockSize)
	if err != nil && err != io.EOF {
		return nil, err
	} else if isTar(head) {
		return nil, errNotIndex
	} else if bytes.HasPrefix(head, []byte("\x89HDF")) {
		return nil, errors.New("an HDF5 file is read only from disk: download it first")
	} else if !isJSON(head) {
		return nil, fmt.Errorf("neither a tar file nor a wids index: it begins %.40q", head)
	}
	tooLong := fmt.Errorf("the index passes the limit of %d MiB, with any that it names", maxIndexBytes>>20)
	if src.size > int64(limit) {
		return nil, tooLong
	}
	text, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(text) > limit {
		return nil, tooLong
	}
	return bytes.TrimPrefix(text, bom), err
}

func isJSON(head []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(bytes.TrimPrefix(head, bom)), []byte("{"))
}

// addIndex adds the shards of the index at a location. A nested one has the base that its parent gives it, if any.
func (r *resolver) addIndex(ctx context.Context, at location, base *location, depth int) error {
	text, err := readIndexText(ctx, at, maxIndexBytes-r.indexBytes)
	if err == nil {
		r.indexBytes += len(text)
		err = r.addIndexText(ctx, text, at, base, depth)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", at.name, err)
	}
	return nil
}

func (r *resolver) addIndexText(ctx context.Context, text []byte, at location, base *location, depth int) error {
	x, err := parseIndex(text)
	if err != nil {
		return err
	}
	if base == nil && depth > 0 {
		if base, err = at.rebased(x.base); err != nil {
			return err
		}
	}
	outer := r.counted
	defer func() { r.counted = outer }()
	if x.Gaggle != nil {
		if err := r.addClasses(x.Gaggle); err != nil {
			return err
		}
	}
	if err := r.addEntries(x.Shards, at, base); err != nil {
		return err
	}
	for _, c := range x.Datasets {
		if err := r.addChild(ctx, c, at, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) addChild(ctx context.Context, c child, parent location, depth int) error {
	base, err := parent.rebased(c.Base)
	if err != nil {
		return err
	} else if c.Source == "" {
		return r.addEntries(c.Shards, parent, base)
	}
	if r.nested++; depth > maxNesting || r.nested > maxIndexes {
		return fmt.Errorf("indexes nest beyond the limit of %d deep, or of %d in all", maxNesting, maxIndexes)
	}
	at, err := parent.follow(c.Source)
	if err != nil {
		return err
	}
	if at.kind == web && base != nil && base.kind == local {
		return fmt.Errorf("%s: a remote index may not name local files", at.name)
	}
	return r.addIndex(ctx, at, base, depth)
}

// rebased returns a location inside the folder that an index at l gives as a base, or nil if it gives none.
func (l location) rebased(base string) (*location, error) {
	if base == "" {
		return nil, nil
	}
	base, _, _ = strings.Cut(base, "?")
	inside, err := l.follow(strings.TrimSuffix(base, "/") + "/index")
	return &inside, err
}

func (r *resolver) addEntries(entries []entry, from location, base *location) error {
	if base != nil {
		from = *base
	}
	r.shards = slices.Grow(r.shards, len(entries))
	for _, e := range entries {
		at, err := from.follow(e.URL)
		if err == nil {
			err = r.add(shard{location: at, samples: e.Samples, size: e.Size, md5: e.MD5})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) addClasses(c *classes) error {
	if r.classes > 0 && c.Field != r.field { // the two say nothing of each other
		r.counted = false
		return nil
	}
	if n := min(len(r.labels), len(c.Labels)); !slices.Equal(r.labels[:n], c.Labels[:n]) {
		return errors.New("its labels differ from those of an earlier index")
	} else if len(c.Labels) > n {
		r.labels = c.Labels
	}
	r.classes, r.field, r.counted = max(r.classes, c.Count), c.Field, c.Count > 0
	return nil
}
