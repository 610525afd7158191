// Package link gives package source what it needs of package wds, without making that a part of wds's API.
package link

import (
	"context"
	"io"
)

// LoneTar returns the plain tar file of a *wds.Dataset that is one shard with no index, and otherwise nil. The file
// stays open, and in the cache, until release is called or the dataset is closed. Package wds sets it.
var LoneTar func(ctx context.Context, shards any) (file io.ReaderAt, release func(), err error)
