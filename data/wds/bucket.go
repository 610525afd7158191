package wds

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/remote"
)

// addPrefix is addFolder for an address in an object store, whose files go by their names. It reports whether the
// address is a folder's.
func (r *resolver) addPrefix(ctx context.Context, at location) (isFolder bool, err error) {
	if !remote.CanList(at.address) || hasTarSuffix(at.address) || hasSuffix(at.address, ".json", ".json.gz") {
		return false, nil
	}
	objects, err := client.List(ctx, at.address)
	if err != nil {
		return false, fmt.Errorf("listing %s: %w", at.name, err)
	}
	if len(objects) == 0 && !strings.HasSuffix(at.address, "/") {
		return false, nil
	}
	inside := func(name string) location {
		address := remote.Join(at.address, name)
		return location{kindURL, address, remote.Redact(address)}
	}

	objects = slices.DeleteFunc(objects, func(o remote.Object) bool {
		return strings.Contains(o.Name, "/") || strings.HasPrefix(o.Name, ".")
	})

	hasIndex := slices.ContainsFunc(objects, func(o remote.Object) bool { return o.Name == indexName })
	tars := slices.DeleteFunc(objects, func(o remote.Object) bool { return !hasTarSuffix(o.Name) })
	switch {
	case hasIndex:
		return true, r.addIndex(ctx, inside(indexName), nil, 0)
	case len(tars) == 0:
		return true, fmt.Errorf("%s holds neither %s nor tar files", at.name, indexName)
	}
	for _, tar := range tars {
		if err := r.addShard(shard{location: inside(tar.Name), samples: unknown, size: tar.Size}); err != nil {
			return true, err
		}
	}
	return true, nil
}

// withVersion returns a shard of an object store with the version that it had when this opener first wanted it.
// An index need not have a checksum, nor be renewed when a shard is replaced.
func (o *opener) withVersion(ctx context.Context, s *shard) (*shard, error) {
	if s.version != "" || !remote.CanList(s.address) {
		return s, nil
	}
	version, known := o.versions.Load(s.address)
	if !known {
		current, _, err := client.Stat(ctx, s.address)
		if err != nil {
			return nil, err
		}
		version, _ = o.versions.LoadOrStore(s.address, current)
	}
	versioned := *s
	versioned.version = version.(string)
	return &versioned, nil
}
