package serve

// This file describes a name's stored versions, for the server's page.

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// A storedVersion is what the page shows of a version in the registry.
type storedVersion struct {
	Version   int            `json:"version"`
	Precision string         `json:"precision"`
	Accuracy  *float64       `json:"accuracy"`
	Day       *int           `json:"day"`
	Published time.Time      `json:"published,omitzero"`
	Config    map[string]any `json:"config,omitempty"`
	Error     string         `json:"error,omitempty"` // why it cannot be loaded

	Reasons    []string `json:"reasons,omitempty"` // why it did not go live when it was stored
	Gate       *figures `json:"gate,omitempty"`    // without their classes
	RolledBack bool     `json:"rolled_back,omitempty"`
	Pinned     bool     `json:"pinned,omitempty"`

	figures  *figures // the gate's, or else those of its validation rows, or nil
	files    string   // as listFiles gave them when it was read
	verified bool     // whether their checksums have been checked
}

// figures have the JSON of retrain.Figures, which is what a night stores as a verdict's.
type figures struct {
	Samples          int            `json:"samples"`
	Accuracy         float64        `json:"accuracy"`
	BalancedAccuracy float64        `json:"balanced_accuracy"`
	Classes          []classFigures `json:"classes,omitempty"`
	Previous         *figures       `json:"previous,omitempty"`
	PreviousVersion  int            `json:"previous_version,omitempty"`
}

type classFigures struct {
	Name      string  `json:"name"`
	Samples   int     `json:"samples"`
	Recall    float64 `json:"recall"`
	Precision float64 `json:"precision"`
}

// totals returns a copy without the classes.
func (f *figures) totals() *figures {
	if f == nil {
		return nil
	}
	totals := *f
	totals.Classes, totals.Previous = nil, f.Previous.totals()
	return &totals
}

// gateFigures returns a verdict's figures, or nil if it has none of that form: a program's own rule may store anything.
func gateFigures(verdict registry.Verdict) *figures {
	f := jsonfile.As[figures](verdict.Figures)
	if f.Samples == 0 {
		return nil
	}
	return &f
}

// validationFigures returns the rows and classes of a model's own record, or nil.
func validationFigures(info *models.Info) *figures {
	a := info.Answers
	if a == nil || len(a.Correct) != len(a.Samples) || len(a.Predicted) != len(a.Samples) {
		return nil
	}
	var f figures
	for class, samples := range a.Samples {
		if samples > 0 {
			correct := float64(a.Correct[class])
			recall, precision := correct/float64(samples), correct/float64(max(a.Predicted[class], 1))
			f.Classes = append(f.Classes, classFigures{info.Label(class), samples, recall, precision})
			f.Samples += samples
		}
	}
	return &f
}

func describeVersion(number int, info *models.Info) storedVersion {
	v := storedVersion{
		Version: number, Precision: info.Precision.String(), Day: info.Day, Published: info.Published,
		Config: info.Config, figures: validationFigures(info),
	}
	if accuracy, ok := info.Metrics["accuracy"]; ok {
		v.Accuracy = &accuracy
	}
	return v
}

func readStoredVersion(r *registry.Registry, name string, number int) storedVersion {
	info, err := models.ReadInfo(r.Path(name, number))
	if err != nil {
		return storedVersion{Version: number, Error: err.Error()}
	}
	v := describeVersion(number, &info)
	verdict, err := r.Verdict(name, number)
	if err != nil {
		verdict.Reasons = []string{"its verdict cannot be read: " + err.Error()}
	}
	gate := gateFigures(verdict)
	v.Reasons, v.Gate, v.figures = verdict.Reasons, gate.totals(), cmp.Or(gate, v.figures)
	return v
}

// listFiles returns a text that changes whenever a folder's files do.
func listFiles(dir string) string {
	var text []byte
	entries, _ := os.ReadDir(dir) // reading the version reports the cause
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			text = fmt.Appendln(text, info.Name(), info.Size(), info.Mode(), info.ModTime().UnixNano())
		}
	}
	return string(text)
}

// A versionCache holds the descriptions of one name's stored versions, which the page asks for every second.
// A version is read again, and its checksums verified, only if its files have changed.
type versionCache struct {
	mu       sync.Mutex
	versions []storedVersion // in order of number; replaced, never modified
}

// verifyBudget is how long one call of list goes on verifying versions. Those that are left wait for the next.
const verifyBudget = 100 * time.Millisecond

// list returns the versions that the registry has now, oldest first. Without a registry they never change.
func (c *versionCache) list(r *registry.Registry, name string) []storedVersion {
	if r == nil {
		return c.versions
	}
	numbers, _ := r.Versions(name) // the model's problem says if these cannot be read
	holds, _ := r.Holds(name)
	live, _ := r.Live(name)

	c.mu.Lock()
	defer c.mu.Unlock()
	versions := make([]storedVersion, len(numbers))
	var spent time.Duration
	for i, number := range slices.Backward(numbers) {
		dir := r.Path(name, number)
		v, cached := findVersion(c.versions, number)
		if files := listFiles(dir); !cached || files != v.files {
			v = readStoredVersion(r, name, number)
			v.files = files
		}
		if !v.verified && v.Error == "" && spent < verifyBudget {
			start := time.Now()
			if err := models.Verify(dir); err != nil {
				v.Error = err.Error()
			}
			v.verified = true
			spent += time.Since(start)
		}
		v.RolledBack = slices.Contains(holds.RolledBack, number)
		v.Pinned = holds.Pinned && number == live
		versions[i] = v
	}
	c.versions = versions
	return versions
}

// find returns a version of the latest list.
func (c *versionCache) find(number int) (storedVersion, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return findVersion(c.versions, number)
}

func findVersion(versions []storedVersion, number int) (storedVersion, bool) {
	i, found := slices.BinarySearchFunc(versions, number, func(v storedVersion, number int) int {
		return cmp.Compare(v.Version, number)
	})
	if !found {
		return storedVersion{}, false
	}
	return versions[i], true
}
