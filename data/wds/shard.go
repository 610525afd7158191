package wds

import (
	"context"
	"fmt"

	"github.com/gaggle-ml/gaggle/internal/remote"
)

// unknown stands for a size or a number of samples that is not known.
const unknown = remote.UnknownSize

// A shard is where a tar file lies, and what is expected of it. Its size and checksum are those of the file as it is
// stored, before any decompression.
type shard struct {
	location
	samples int    // or unknown
	size    int64  // 0 if not known
	md5     string // empty if not known

	// These are set for a shard that no index lists.
	version     string // its server's ETag or date
	unversioned bool   // nothing tells whether a cached copy is current, so none that is older than the dataset is used
}

// wrap adds the shard's name to an error.
func (s *shard) wrap(err error) error { return fmt.Errorf("shard %s: %w", s.name, err) }

// revalidate asks for the version and size of a shard that no index lists. They tell whether a cached copy is current.
func (s *shard) revalidate(ctx context.Context) error {
	if s.kind == kindURL {
		version, size, err := client.Stat(ctx, s.address)
		if err != nil {
			return err
		}
		s.version = version
		s.size = max(size, 0)
	}
	s.unversioned = s.kind != kindLocal && s.version == "" && s.size == 0
	return nil
}

// shardStats is what reading a shard has shown.
type shardStats struct {
	samples int    // or unknown
	size    int64  // as stored, or unknown
	md5     string // as stored; empty if not known
}

// mismatches compares a shard with what is expected of it. What is unknown on either side is not compared.
func (s *shard) mismatches(found shardStats) (errs []error) {
	if s.size > 0 && found.size != unknown && found.size != s.size {
		errs = append(errs, fmt.Errorf("expected %d bytes, found %d", s.size, found.size))
	}
	if s.samples != unknown && found.samples != unknown && found.samples != s.samples {
		errs = append(errs, fmt.Errorf("expected %d samples, found %d", s.samples, found.samples))
	}
	if s.md5 != "" && found.md5 != "" && found.md5 != s.md5 {
		errs = append(errs, fmt.Errorf("expected the MD5 checksum %.32s, found %s", s.md5, found.md5))
	}
	return errs
}

// verify returns the first mismatch, if there is one.
func (s *shard) verify(found shardStats) error {
	if errs := s.mismatches(found); len(errs) > 0 {
		return errs[0]
	}
	return nil
}
