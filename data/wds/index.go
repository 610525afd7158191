package wds

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

const (
	indexName   = "index.json" // the usual name of a folder's index
	indexKind   = "wids-shard-index-v1"
	indexFormat = 1           // the version of indexClasses
	maxURL      = 4 * maxName // bytes in an entry's url
)

// bom is UTF-8's byte order mark, with which some editors begin a JSON file.
var bom = []byte("\xef\xbb\xbf")

// errNotIndex means that a file that might have been an index is a tar file.
var errNotIndex = errors.New("not an index")

// An index is a wids index file, as it is read.
type index struct {
	Kind     string          `json:"__kind__"`
	Version  int             `json:"wids_version"`
	Base     string          `json:"base"` // the folder of its shards; it counts only if the index is nested
	Gaggle   *indexClasses   `json:"gaggle,omitempty"`
	Shards   []entry         `json:"shardlist"`
	Datasets []nestedDataset `json:"datasets,omitempty"`
}

// indexClasses is what Gaggle adds to an index.
type indexClasses struct {
	Format int      `json:"format"`
	Count  int      `json:"classes"`
	Labels []string `json:"labels,omitempty"`
	Field  string   `json:"field,omitempty"` // as Fields.recordedLabel returns it
}

// newIndexClasses describes the classes of f's label. There are count of them, or as many as there are labels if that
// is more.
func newIndexClasses(count int, labels []string, f Fields) indexClasses {
	return indexClasses{Format: indexFormat, Count: max(count, len(labels)), Labels: labels, Field: f.recordedLabel()}
}

// An entry describes one shard in an index.
type entry struct {
	URL     string `json:"url"`
	Samples int    `json:"nsamples"`
	Size    int64  `json:"filesize,omitempty"`
	MD5     string `json:"md5sum,omitempty"`
}

// A nestedDataset is a dataset within an index. It names another index, or lists its shards itself.
type nestedDataset struct {
	Source string  `json:"source_url"`
	Base   string  `json:"base"`
	Shards []entry `json:"shardlist"`
}

// UnmarshalJSON checks each entry as it is decoded, so that a long list of empty ones is refused before it takes
// much memory.
func (e *entry) UnmarshalJSON(text []byte) error {
	type plain entry // without this method
	e.Samples = unknown
	if err := json.Unmarshal(text, (*plain)(e)); err != nil {
		return err
	}
	e.MD5 = strings.ToLower(e.MD5)

	validURL := e.URL != "" && len(e.URL) <= maxURL
	validSamples := e.Samples >= 0 && e.Samples <= maxMembers
	validSize := e.Size >= 0 && e.Size <= maxFileSize
	if !validURL || !validSamples || !validSize {
		return fmt.Errorf("a shard needs a url, nsamples from 0 to %d, and a possible filesize; found %.80q with %d and %d",
			maxMembers, remote.Redact(e.URL), e.Samples, e.Size)
	}
	return nil
}

// UnmarshalJSON refuses an empty dataset as it is decoded, for the same reason as an entry's does.
func (d *nestedDataset) UnmarshalJSON(text []byte) error {
	type plain nestedDataset // without this method
	if err := json.Unmarshal(text, (*plain)(d)); err != nil {
		return err
	}
	if d.Source == "" && len(d.Shards) == 0 {
		return errors.New("a nested dataset needs a source_url or a shardlist")
	}
	return nil
}

func parseIndex(text []byte) (*index, error) {
	x := new(index)
	if err := json.Unmarshal(text, x); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			line := 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		return nil, err
	}

	if x.Version != 1 {
		return nil, fmt.Errorf("expected a wids_version of 1, found %d", x.Version)
	}
	if len(x.Shards)+len(x.Datasets) == 0 {
		return nil, errors.New("it lists no shards")
	}
	if c := x.Gaggle; c != nil {
		if c.Format > indexFormat {
			return nil, fmt.Errorf("its classes are in format %d, and the newest known is %d: %w",
				c.Format, indexFormat, jsonfile.ErrNewer)
		}
		if c.Count < len(c.Labels) || c.Count > maxClasses {
			return nil, fmt.Errorf("it records %d classes and %d labels", c.Count, len(c.Labels))
		}
	}
	return x, nil
}

// readIndexText returns the JSON at a location, decompressed, and fails if there are more than limit bytes of it.
// If the location holds a tar file, the error is errNotIndex.
func readIndexText(ctx context.Context, at location, limit int) ([]byte, error) {
	raw, err := at.open(ctx, "")
	if err != nil {
		return nil, err
	}
	defer raw.Close()
	r, release, err := decompress(raw)
	if err != nil {
		return nil, err
	}
	defer release()

	head, err := r.Peek(blockSize)
	switch {
	case err != nil && err != io.EOF:
		return nil, err
	case isTar(head):
		return nil, errNotIndex
	case bytes.HasPrefix(head, []byte("\x89HDF")):
		return nil, errors.New("an HDF5 file is read only from disk: download it first")
	case !isJSON(head):
		return nil, fmt.Errorf("neither a tar file nor a wids index: it begins %.40q", head)
	}

	tooLong := fmt.Errorf("the index passes the limit of %d MiB, with any that it names", maxIndexBytes>>20)
	if raw.size > int64(limit) {
		return nil, tooLong
	}
	text, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(text) > limit {
		return nil, tooLong
	}
	return bytes.TrimPrefix(text, bom), err
}

// isJSON reports whether a file that begins with head looks like a JSON object.
func isJSON(head []byte) bool {
	head = bytes.TrimSpace(bytes.TrimPrefix(head, bom))
	return bytes.HasPrefix(head, []byte("{"))
}

// saveIndex writes an index of some entries. If old is not nil, it is an index by key: the entries follow its own, and
// whatever other tools have put in it is kept.
func saveIndex(path string, old map[string]json.RawMessage, entries []entry, c indexClasses) error {
	var shards []any
	if old != nil {
		var listed []json.RawMessage
		if err := json.Unmarshal(old["shardlist"], &listed); err != nil {
			return fmt.Errorf("%s: shardlist: %w", path, err)
		}
		for _, e := range listed {
			shards = append(shards, e)
		}
	}
	for _, e := range entries {
		shards = append(shards, e)
	}

	object := map[string]any{"__kind__": indexKind, "wids_version": 1}
	for key, value := range old {
		object[key] = value
	}
	object["shardlist"] = shards
	if c.Count > 0 {
		object["gaggle"] = c
	}

	text, err := json.MarshalIndent(object, "", " ")
	if err != nil {
		return err
	}
	if len(text) >= maxIndexBytes {
		return fmt.Errorf("%s would pass the limit of %d MiB", path, maxIndexBytes>>20)
	}
	if err := atomicfile.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, append(text, '\n'))
}
