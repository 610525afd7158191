package registry

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/models"
)

const (
	holdsFile   = "holds.json"
	holdsFormat = 1
)

// holds is the content of holdsFile: what people have decided about a name, which no Publish may undo.
// It is apart from the pointer, since an earlier Gaggle rewrites that with only the keys that it knows.
type holds struct {
	Format   int           `json:"format"`
	Pinned   bool          `json:"pinned,omitempty"`
	BeenLive []liveVersion `json:"been_live,omitempty"`

	// Unexplained are the versions that an earlier Gaggle stored, and left newer than the live one. It kept no trace of
	// whether they were refused or rolled back.
	Unexplained []liveVersion `json:"unexplained,omitempty"`

	// Decided has the times of the latest promotions, rollbacks, pins and unpins. Each identifies its decision, so that
	// Push can tell a copy of the registry that has missed one. They are never put in order, so clocks need not agree.
	Decided []string `json:"decided,omitempty"`
}

// noteDecision adds to h.Decided.
func (h *holds) noteDecision() {
	const kept = 100
	h.Decided = append(h.Decided, time.Now().UTC().Format(time.RFC3339Nano))
	h.Decided = h.Decided[max(0, len(h.Decided)-kept):]
}

// A liveVersion identifies a version that has, or may have, been live, even once its folder has gone.
type liveVersion struct {
	Version    int    `json:"version"`
	SHA256     string `json:"sha256"`           // of its weights
	Inputs     string `json:"inputs,omitempty"` // of the rule that published it
	RolledBack bool   `json:"rolled_back,omitempty"`
}

// Holds are a name's pin and rollbacks, which keep [Registry.Publish] from making a version live.
type Holds struct {
	Pinned     bool  // see [Registry.Pin]
	RolledBack []int // these versions, in the order that they first went live; some may have been pruned
}

// Holds returns a name's pin and its rollbacks.
func (r Registry) Holds(name string) (Holds, error) {
	if err := CheckName(name); err != nil {
		return Holds{}, err
	}
	live, err := readPointer(r.nameDir(name))
	if err != nil && !errors.Is(err, ErrNoLive) {
		return Holds{}, err
	}
	h, err := r.readHolds(name, live)
	if err != nil {
		return Holds{}, err
	}
	found := Holds{Pinned: h.Pinned}
	for _, v := range h.BeenLive {
		if v.RolledBack {
			found.RolledBack = append(found.RolledBack, v.Version)
		}
	}
	return found, nil
}

// Pin keeps Publish from changing the live version, which it returns, until Unpin. Promote and Rollback still change
// it, and leave the name pinned.
func (r Registry) Pin(ctx context.Context, name string) (int, error) { return r.pin(ctx, name, true) }

// Unpin lets Publish change the live version again, and returns that. It does not itself change it.
func (r Registry) Unpin(ctx context.Context, name string) (int, error) {
	return r.pin(ctx, name, false)
}

func (r Registry) pin(ctx context.Context, name string, pinned bool) (int, error) {
	live, unlock, err := r.lockLive(ctx, name)
	if err != nil {
		return 0, err
	}
	defer unlock()

	h, err := r.readHolds(name, live)
	if err != nil {
		return 0, err
	}
	h.Pinned = pinned
	h.noteDecision()
	return live.Version, r.writeHolds(name, h)
}

// readHolds reads a name's holds, and brings them up to date with its pointer, which may be the zero one.
func (r Registry) readHolds(name string, live pointer) (holds, error) {
	var h holds
	err := jsonfile.Read(filepath.Join(r.nameDir(name), holdsFile), holdsFormat, &h)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return holds{}, err
	}
	r.follow(&h, name, live)
	return h, nil
}

// writeHolds replaces a name's holds. The caller must hold the name's lock.
func (r Registry) writeHolds(name string, h holds) error {
	h.Format = holdsFormat
	return writeState(filepath.Join(r.nameDir(name), holdsFile), h)
}

// follow notes in h what a pointer implies. Publish only ever moves forwards, so a version that has been live, and is
// newer than the live one, was rolled back. That finds the rollbacks of an earlier Gaggle too, and what a kill between
// the two files left out.
func (r Registry) follow(h *holds, name string, live pointer) {
	if live.Version == 0 {
		return
	}
	for _, version := range slices.Concat(live.Earlier, []int{live.Version}) {
		if h.find(version) == nil {
			h.BeenLive = append(h.BeenLive, identify(r.Path(name, version), version))
		}
	}
	for i := range h.BeenLive {
		if v := &h.BeenLive[i]; v.Version > live.Version {
			v.RolledBack = true
		}
	}
	h.find(live.Version).RolledBack = false

	stored, _ := r.Versions(name) // whatever needs them reports that they cannot be listed
	for _, version := range stored {
		known := slices.ContainsFunc(h.Unexplained, func(v liveVersion) bool { return v.Version == version })
		if version <= live.Version || known {
			continue
		}
		if _, err := readVerdict(r.Path(name, version)); errors.Is(err, fs.ErrNotExist) {
			h.Unexplained = append(h.Unexplained, identify(r.Path(name, version), version))
		}
	}
	h.Unexplained = slices.DeleteFunc(h.Unexplained, func(v liveVersion) bool { return h.find(v.Version) != nil })
}

// find returns a version that has been live, or nil.
func (h *holds) find(version int) *liveVersion {
	i := slices.IndexFunc(h.BeenLive, func(v liveVersion) bool { return v.Version == version })
	if i < 0 {
		return nil
	}
	return &h.BeenLive[i]
}

// rolledBack returns the version whose rollback a candidate would undo, and says so in words; or else 0.
func (h *holds) rolledBack(candidate liveVersion, live int) (version int, reason string) {
	if v := h.find(live); v != nil && v.SHA256 == candidate.SHA256 {
		return 0, "" // these weights are live already
	}
	for _, v := range slices.Backward(h.BeenLive) {
		switch {
		case !v.RolledBack:
		case v.SHA256 == candidate.SHA256:
			return v.Version, fmt.Sprintf("it has the weights of version %d, which was rolled back", v.Version)
		case v.Inputs != "" && v.Inputs == candidate.Inputs:
			return v.Version, fmt.Sprintf("it has the data and settings of version %d, which was rolled back", v.Version)
		}
	}
	return 0, ""
}

// identify describes the version in a folder. What cannot be read is left empty, and then matches no candidate.
func identify(dir string, version int) liveVersion {
	sum, _ := weightsChecksum(dir)
	verdict, _ := readVerdict(dir)
	return liveVersion{Version: version, SHA256: sum, Inputs: verdict.Inputs}
}

// weightsChecksum returns a SHA-256 of all the weights in a model folder. Those of 8 bits lie in the graph's file, and
// model.safetensors may then be empty.
func weightsChecksum(dir string) (string, error) {
	m, err := readChecksums(dir)
	if m.Precision == models.Int8 {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(m.SHA256+m.Graph))), err
	}
	return m.SHA256, err
}

// checksums are those that a model folder gives for its files.
type checksums struct {
	SHA256    string // of weightsFile
	Graph     string
	Precision models.Precision
}

func readChecksums(dir string) (c checksums, err error) {
	text, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil {
		return c, err
	}
	err = json.Unmarshal(text, &c)
	return c, err
}
