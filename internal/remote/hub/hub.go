// Package hub fetches the files of a model from the Hugging Face Hub.
//
// It follows the variables of the Python client, huggingface_hub, and shares its cache, so a file that either has
// fetched serves both. A repository's folder there holds:
//
//	refs/REVISION           the commit that a branch or tag had when it was last asked for
//	blobs/ETAG              a file's content, named by its checksum
//	snapshots/COMMIT/FILE   a link to that blob
//	.no_exist/COMMIT/FILE   an empty mark that the commit has no such file
package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/poll"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// Scheme begins the address of a repository.
const Scheme = "hf://"

// These patterns keep a name from the user, or from the server, within its folder of the cache.
var (
	address = regexp.MustCompile(`^hf://(\w[\w.-]*/\w[\w.-]*)/?(?:@(\w[\w.+-]*(?:/\w[\w.+-]*)*))?$`)
	commit  = regexp.MustCompile(`^[0-9a-f]{40}$`)
	etag    = regexp.MustCompile(`^\w[\w-]{0,127}$`)
)

// A Repo is a model's repository at one commit, which the first file that is fetched decides.
// One goroutine uses it at a time.
type Repo struct {
	// Progress, if set, follows each download. The total is remote.UnknownSize if the Hub does not give one.
	Progress func(file string, done, total int64)
	// Notice, if set, is told of a wait for another process or for the Hub, and when the cache stands in for the Hub.
	Notice func(string)

	settings
	name     string // OWNER/NAME
	revision string
	commit   string // empty until it is known
	dir      string // in the cache
	hadCopy  bool   // whether the cache had the revision before any file was fetched
	noHub    error  // why only the cache is used, if it is
}

// Open returns the repository at "hf://OWNER/NAME", which may end in "@REVISION". It asks nothing of the Hub yet.
func Open(spec string) (*Repo, error) {
	parts := address.FindStringSubmatch(spec)
	if parts == nil {
		return nil, errors.New("expected hf://OWNER/NAME, or hf://OWNER/NAME@REVISION")
	}
	s, err := readSettings()
	if err != nil {
		return nil, err
	}
	r := &Repo{settings: s, name: parts[1], revision: cmp.Or(parts[2], "main")}
	r.dir = filepath.Join(s.cache, "models--"+strings.ReplaceAll(r.name, "/", "--"))
	if commit.MatchString(r.revision) {
		r.commit = r.revision
	}
	r.hadCopy = r.cachedCommit() != "" || r.commit != "" && exists(r.snapshot(""))
	if s.offline {
		r.noHub = errors.New("HF_HUB_OFFLINE is set")
	}
	return r, nil
}

// File returns the path in the cache of one of the repository's files, and downloads it if need be.
// The error is fs.ErrNotExist if the repository lacks it, or if the cache does while the Hub is out of reach.
func (r *Repo) File(ctx context.Context, name string) (string, error) {
	if r.noHub != nil {
		return r.cached(name)
	}
	if r.commit != "" { // a commit's files never change
		if exists(r.snapshot(name)) {
			return r.snapshot(name), nil
		}
		if exists(r.absenceMark(name)) {
			return "", absent(name)
		}
	}

	ctx = poll.WithNotice(ctx, r.Notice)
	b, err := r.lookUp(ctx, name)
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	if isOutage(err) && r.canFallBack() {
		r.noHub = err
		r.noticef("warning: using the cached copy of %s, which may be old: %v", r.name, err)
		return r.cached(name)
	}
	if err != nil {
		err = r.explainFile(name, err)
		if errors.Is(err, fs.ErrNotExist) && r.commit != "" {
			r.markAbsent(name)
		}
		return "", err
	}
	if err := r.store(ctx, b); err != nil {
		return "", fmt.Errorf("downloading %s: %w", name, err)
	}
	return r.snapshot(name), nil
}

// canFallBack reports whether the cache could stand in for the Hub: not once that has named a commit which it lacks.
func (r *Repo) canFallBack() bool {
	return r.hadCopy && (r.commit == "" || r.commit == r.revision || r.commit == r.cachedCommit())
}

// markAbsent notes that the commit has no such file. That only saves a request, so a cache may be read-only.
func (r *Repo) markAbsent(name string) {
	if atomicfile.MkdirAll(filepath.Dir(r.absenceMark(name))) == nil {
		_ = os.WriteFile(r.absenceMark(name), nil, 0o666)
	}
}

func (r *Repo) noticef(format string, args ...any) {
	if r.Notice != nil {
		r.Notice(fmt.Sprintf(format, args...))
	}
}

func (r *Repo) client(stall time.Duration) remote.Client {
	return remote.Client{Stall: stall, Token: r.token}
}

// lookUp asks the Hub which content a file has. The first answer fixes the commit.
func (r *Repo) lookUp(ctx context.Context, name string) (blob, error) {
	client := r.client(r.headStall)
	if r.canFallBack() {
		client.Tries = 1
	}
	header, err := client.Head(ctx, r.url(name))
	if moved := header.Get("Location"); moved != "" && header.Get("X-Repo-Commit") == "" {
		client.Token = "" // a mirror has passed the question on to another host
		header, err = client.Head(ctx, moved)
	}
	if err != nil {
		return blob{}, fmt.Errorf("asking %s: %w", remote.Redact(r.endpoint), err)
	}
	b := blobOf(name, header)
	answered := header.Get("X-Repo-Commit")
	if !commit.MatchString(answered) || !etag.MatchString(b.etag) {
		return blob{}, fmt.Errorf("%s did not answer as the Hugging Face Hub does", remote.Redact(r.endpoint))
	}
	if r.commit == "" {
		r.commit = answered
	}
	return b, nil
}

// isOutage reports whether an error says nothing about the repository, but only that the Hub is out of reach.
func isOutage(err error) bool {
	status, answered := errors.AsType[*remote.StatusError](err)
	return err != nil && (!answered || status.Code >= 500 || status.Code == http.StatusTooManyRequests)
}

// explainFile says what a refusal of the Hub means for a file.
func (r *Repo) explainFile(name string, err error) error {
	status, answered := errors.AsType[*remote.StatusError](err)
	if !answered {
		return err
	}
	if meaning := r.explain(status.Code, status.Header, r.revision); meaning != nil {
		return meaning
	}
	if status.Code == http.StatusNotFound {
		return absent(name)
	}
	return err
}

// explain says what a reply of the Hub means if it refuses a whole repository. Otherwise it returns nil.
func (s settings) explain(status int, header http.Header, revision string) error {
	const forbidden = "access is refused with 403 Forbidden, perhaps because "
	switch code := header.Get("X-Error-Code"); {
	case code == "RevisionNotFound":
		return fmt.Errorf("the repository has no revision %s", revision)
	case code == "GatedRepo":
		return errors.New("the repository is gated: accept its terms on the Hub, and set HF_TOKEN")
	case code == "RepoNotFound" || status == http.StatusUnauthorized:
		return errors.New("there is no such repository, or it is private and HF_TOKEN is missing or wrong")
	case status == http.StatusForbidden && s.token == "":
		return errors.New(forbidden + "the name is mistyped, or it needs HF_TOKEN")
	case status == http.StatusForbidden:
		return errors.New(forbidden + "HF_TOKEN lacks permission")
	}
	return nil
}

func absent(name string) error { return notFound("the Hub has no " + name + " for it") }

// A notFound is an fs.ErrNotExist in other words.
type notFound string

func (e notFound) Error() string { return string(e) }

func (notFound) Unwrap() error { return fs.ErrNotExist }

// cached returns a file of the commit that the revision last had.
func (r *Repo) cached(name string) (string, error) {
	if r.commit == "" {
		r.commit = r.cachedCommit()
	}
	if r.commit == "" || !exists(r.snapshot(name)) {
		return "", notFound(fmt.Sprintf("%s is not in the cache %s, and cannot be fetched: %v", name, r.cache, r.noHub))
	}
	return r.snapshot(name), nil
}

// cachedCommit returns the commit that the cache has for the revision, or "".
func (r *Repo) cachedCommit() string {
	text, _ := os.ReadFile(r.ref()) // there is none before the first download
	if stored := strings.TrimSpace(string(text)); commit.MatchString(stored) {
		return stored
	}
	return ""
}

// Keep records that the revision has the commit whose files were fetched, so that they serve when the Hub is out of
// reach. Call it once they are all there, or an update that was cut short would hide the whole copy from before.
func (r *Repo) Keep() error {
	if r.commit == "" || r.commit == r.revision || r.commit == r.cachedCommit() {
		return nil
	}
	if err := atomicfile.MkdirAll(filepath.Dir(r.ref())); err != nil {
		return err
	}
	return atomicfile.WriteBytes(r.ref(), []byte(r.commit))
}

func (r *Repo) url(name string) string {
	revision := url.PathEscape(cmp.Or(r.commit, r.revision))
	return r.endpoint + "/" + r.name + "/resolve/" + revision + "/" + (&url.URL{Path: name}).EscapedPath()
}

func (r *Repo) ref() string { return filepath.Join(r.dir, "refs", filepath.FromSlash(r.revision)) }

func (r *Repo) snapshot(name string) string { return filepath.Join(r.dir, "snapshots", r.commit, name) }

func (r *Repo) absenceMark(name string) string {
	return filepath.Join(r.dir, ".no_exist", r.commit, name)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
