package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/file/sha"
	"github.com/gaggle-ml/gaggle/internal/poll"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// PushConfig holds the settings of [Registry.Push]. Its zero value works.
type PushConfig struct {
	Force bool // replace what the URL has under the name, even if the registry has diverged from it
}

// Pushed says what [Registry.Push] did.
type Pushed struct {
	Version int   // the one that is live at the URL
	Files   int   // how many were copied
	Bytes   int64 // in those
}

// ErrDiverged is matched by the error of a Push that would undo what another registry has pushed.
var ErrDiverged = errors.New("the registries have diverged")

// maxPushRounds bounds how often a push starts again. Each time, another push or a local change has come first.
const maxPushRounds = 100

// Push copies a name's versions, pin and rollbacks to an s3:// URL, where a [Mirror] can follow them. It copies only
// the files that are missing, and changes what is live last, in one conditional write. So it may be killed at any
// moment, and may race other pushes. It only reads the registry. The program must import package objectstore.
//
// It deletes no file, and leaves out a damaged version that is not live. A file may take 5 GiB.
//
// It fails with [ErrDiverged] if the URL has another model under one of the version numbers, a newer version, or
// a promotion, rollback or pin that this registry has not had.
func (r Registry) Push(ctx context.Context, name, url string, c PushConfig) (Pushed, error) {
	if !strings.HasPrefix(strings.ToLower(url), "s3://") {
		return Pushed{}, fmt.Errorf("cannot push to %s: expected s3://BUCKET/FOLDER", remote.Redact(url))
	}
	if err := remote.Check(url); err != nil {
		return Pushed{}, err
	}
	if _, err := r.Live(name); err != nil {
		return Pushed{}, err
	}

	p := &push{Registry: r, PushConfig: c, name: name, url: url, damaged: map[int]bool{}}
	for range maxPushRounds {
		done, err := p.round(ctx)
		if err != nil {
			return Pushed{}, fmt.Errorf("cannot push %s to %s: %w", name, url, err)
		}
		if done {
			return p.pushed, nil
		}
	}
	return Pushed{}, fmt.Errorf("cannot push %s to %s: others changed it first, %d times", name, url, maxPushRounds)
}

// A push is a call of Push.
type push struct {
	Registry
	PushConfig
	name, url string
	client    remote.Client

	present map[string]remote.Object // the files at the URL, by checksum; nil until they are listed
	damaged map[int]bool             // versions that are left out
	checked int                      // the version that has been found to load and answer
	pushed  Pushed
}

// round either copies the missing files, or replaces the index. It reports whether the push is done.
//
// It reads the local state after the index that it replaces. So of two pushes from one registry, the one that writes
// last has the later state, and a rollback during a long copy is not overridden.
func (p *push) round(ctx context.Context) (done bool, err error) {
	x, before, etag, err := p.readIndex(ctx)
	if err != nil {
		return false, err
	}
	ours, err := p.readName(ctx)
	if err != nil {
		return false, err
	}
	theirs, exists := x.Models[p.name]
	if exists && !p.Force {
		if err := ours.extends(theirs); err != nil {
			return false, err
		}
	}

	live, _ := ours.version(ours.Live.Version)
	wasLive, _ := theirs.version(theirs.Live.Version)
	if live.identity() != wasLive.identity() && live.Version != p.checked {
		if err := p.checkServable(p.name, live.Version, []int{live.Version}); err != nil {
			return false, fmt.Errorf("version %d cannot go live: %w", live.Version, err)
		}
		p.checked = live.Version
	}
	if complete, err := p.copyMissing(ctx, ours); !complete {
		return false, err
	}

	p.pushed.Version = live.Version
	x.Models[p.name] = ours
	err = p.writeIndex(ctx, x, before, etag)
	if errors.Is(err, remote.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

// readIndex returns the index at the URL, its text and its ETag. If there is none, they are empty.
func (p *push) readIndex(ctx context.Context) (x index, text []byte, etag string, err error) {
	text, etag, err = p.client.Get(ctx, remote.Join(p.url, indexFile), maxIndexBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return index{Format: indexFormat, Models: map[string]pushedName{}}, nil, "", nil
	}
	if err != nil {
		return index{}, nil, "", err
	}
	x, err = parseIndex(text)
	if err != nil {
		return index{}, nil, "", fmt.Errorf("%s: %w", indexFile, err)
	}
	return x, text, etag, nil
}

// writeIndex replaces the index that has the given text and ETag, unless that would change nothing.
func (p *push) writeIndex(ctx context.Context, x index, before []byte, etag string) error {
	text, err := json.Marshal(x)
	if err != nil {
		return err
	}
	text = append(text, '\n')
	if bytes.Equal(text, before) {
		return nil
	}
	if len(text) > maxIndexBytes {
		return fmt.Errorf("%s would pass its limit of %d MiB: prune old versions", indexFile, maxIndexBytes>>20)
	}
	content := io.NewSectionReader(bytes.NewReader(text), 0, int64(len(text)))
	return p.client.Put(ctx, remote.Join(p.url, indexFile), content, etag)
}

// readName describes the local name.
func (p *push) readName(ctx context.Context) (pushedName, error) {
	live, err := readPointer(p.nameDir(p.name))
	if err != nil {
		return pushedName{}, err
	}
	h, err := p.readHolds(p.name, live)
	if err != nil {
		return pushedName{}, err
	}
	h.Format = holdsFormat
	numbers, err := p.Versions(p.name)
	if err != nil {
		return pushedName{}, err
	}
	live.Newest = highestVersion(numbers, live) // which counts those that are left out

	n := pushedName{Live: live, Holds: h}
	for _, number := range numbers {
		if p.damaged[number] {
			continue
		}
		v, err := describeFolder(p.Path(p.name, number), number)
		if err == nil {
			n.Versions = append(n.Versions, v)
		} else if err := p.leaveOut(ctx, number, live, err); err != nil {
			return pushedName{}, err
		}
	}
	return n, n.check()
}

// leaveOut passes over a version that cannot be read, so that an old one never holds up a rollback.
// For the live version, it returns the error.
func (p *push) leaveOut(ctx context.Context, version int, live pointer, cause error) error {
	if version == live.Version {
		return fmt.Errorf("version %d: %w", version, cause)
	}
	p.damaged[version] = true
	poll.Noticef(ctx, "Leaving out version %d of %s, which is not live: %v.", version, p.name, cause)
	return nil
}

// describeFolder lists a version's files. It takes the manifest's word for the weights, to spare reading them.
func describeFolder(dir string, number int) (pushedVersion, error) {
	v := pushedVersion{Version: number}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return v, err
	}
	for _, e := range entries {
		if e.IsDir() || !namePattern.MatchString(e.Name()) {
			continue
		}
		path := filepath.Join(dir, e.Name())
		info, err := os.Stat(path)
		if err != nil {
			return v, err
		}
		f := pushedFile{Name: e.Name(), Size: info.Size()}
		if f.Name == weightsFile {
			var given checksums
			given, err = readChecksums(dir)
			f.SHA256 = given.SHA256
		} else {
			f.SHA256, err = sha.OfFile(path)
		}
		if err != nil {
			return v, err
		}
		v.Files = append(v.Files, f)
	}
	return v, v.check()
}

// extends returns an error unless n may replace what was pushed earlier.
func (n pushedName) extends(earlier pushedName) error {
	for _, theirs := range earlier.Versions {
		if ours, stored := n.version(theirs.Version); stored && ours.identity() != theirs.identity() {
			return fmt.Errorf("%w: version %d there is another model", ErrDiverged, theirs.Version)
		}
	}
	if theirs, ours := earlier.newest(), n.newest(); theirs > ours {
		return fmt.Errorf("%w: the newest version is %d there, and only %d here", ErrDiverged, theirs, ours)
	}
	if decided := earlier.Holds.Decided; len(decided) > 0 {
		if last := decided[len(decided)-1]; !slices.Contains(n.Holds.Decided, last) {
			return fmt.Errorf("%w: the promotion, rollback or pin of %.19s UTC was not made here", ErrDiverged, last)
		}
	}
	return nil
}

// copyMissing copies the files that the URL lacks, and reports whether it had them all already.
func (p *push) copyMissing(ctx context.Context, n pushedName) (complete bool, err error) {
	if p.present == nil {
		objects, err := p.client.List(ctx, remote.Join(p.url, filesFolder))
		if err != nil {
			return false, err
		}
		p.present = map[string]remote.Object{}
		for _, o := range objects {
			p.present[o.Name] = o
		}
	}

	complete = true
	for _, v := range n.Versions {
		for _, f := range v.Files {
			if o, ok := p.present[f.SHA256]; ok && o.Size == f.Size {
				continue
			}
			complete = false
			if err := p.copyFile(ctx, v.Version, n.Live, f); err != nil {
				return false, err
			}
		}
	}
	return complete, nil
}

// copyFile copies a file of a version, once it has verified it.
func (p *push) copyFile(ctx context.Context, version int, live pointer, f pushedFile) error {
	file, err := os.Open(filepath.Join(p.Path(p.name, version), f.Name))
	if err != nil {
		return p.leaveOut(ctx, version, live, err)
	}
	defer file.Close()
	if err := f.verify(file); err != nil {
		return p.leaveOut(ctx, version, live, fmt.Errorf("%s: %w", f.Name, err))
	}

	// The tag is that of any object with the wrong size. After a conflict, another push has written the same bytes.
	err = p.client.Put(ctx, f.address(p.url), io.NewSectionReader(file, 0, f.Size), p.present[f.SHA256].Tag)
	if err != nil && !errors.Is(err, remote.ErrConflict) {
		return fmt.Errorf("%s of version %d: %w", f.Name, version, err)
	}
	p.present[f.SHA256] = remote.Object{Size: f.Size}
	p.pushed.Files++
	p.pushed.Bytes += f.Size
	return nil
}
