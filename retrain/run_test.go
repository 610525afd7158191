package retrain_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/retrain"
	"github.com/gaggle-ml/gaggle/train"
	"github.com/gaggle-ml/gaggle/tune"
	"github.com/gaggle-ml/gaggle/vision"
)

func perceptron(classes int, seed uint64) (*models.Model, error) {
	layers := nn.Sequential{
		nn.Func(nn.Value.Flatten), &nn.Linear{In: 14 * 14, Out: 32}, nn.Func(nn.Value.ReLU), &nn.Linear{In: 32, Out: classes},
	}
	return models.Custom("perceptron", layers, vision.Preprocess{Crop: 14, Mean: []float64{0.5}, Std: []float64{0.25}}, seed)
}

// shortNight returns a brief night of a perceptron, in a new registry.
func shortNight(t *testing.T, d data.Dataset[data.Example]) retrain.Config {
	return retrain.Config{Data: d, Registry: registry.Registry{Dir: t.TempDir()}, New: perceptron, Trials: 4, Epochs: 6}
}

// addStripes writes some rows of stripes to a folder, those of the given classes only, and opens it.
func addStripes(dir string, from, to int, names map[int]string) *folder.Dataset {
	var e data.Example
	for row := from; row < to; row++ {
		OK(Stripes(0).Read(context.Background(), row, &e))
		if name, ok := names[e.Label]; ok {
			WriteFile(fmt.Sprintf("%s/%s/%d.png", dir, name, row), Stripes(0).PNG(row))
		}
	}
	return Must(folder.Open(dir))
}

func loadLive(c retrain.Config) *models.Model {
	return Must(registry.Load(filepath.Join(c.Registry.Dir, "model")))
}

func weightsFile(c retrain.Config, version int) string {
	return string(Must(os.ReadFile(filepath.Join(c.Registry.Path("model", version), "model.safetensors"))))
}

func TestOwnNetworkGainsAClass(t *testing.T) {
	old, all := map[int]string{0: "cat", 6: "dog", 2: "fox"}, map[int]string{0: "cat", 6: "dog", 2: "fox", 8: "ant"}
	unseen := addStripes(t.TempDir(), 1000, 1200, all)
	for _, headOnly := range []bool{false, true} {
		t.Setenv("GAGGLE_CACHE", t.TempDir())
		dir := t.TempDir()
		c := shortNight(t, addStripes(dir, 0, 400, old))
		if r := Must(retrain.Run(t.Context(), c)); r.Version != 1 || !r.Promoted || r.Samples != c.Data.Len() {
			t.Fatalf("the first night gave %+v", r)
		}
		before := Must(loadLive(c).Net.Weights())

		had := c.Data.Len()
		c.Data, c.HeadOnly, c.Epochs = addStripes(dir, 0, 400, all), headOnly, 30
		c.New = func(int, uint64) (*models.Model, error) { panic("a later night needs only the stored graph") }
		r := Must(retrain.Run(t.Context(), c))
		if r.Version != 2 || !r.Promoted || r.Samples != c.Data.Len()-had || r.Replayed == 0 {
			t.Fatalf("with HeadOnly %v, the second night gave %+v, since %q", headOnly, r, r.Reasons())
		}
		m := loadLive(c)
		score := Must(train.Evaluate(t.Context(), m, unseen, train.EvalConfig{}))
		if !slices.Equal(m.Labels, []string{"cat", "dog", "fox", "ant"}) || score.Accuracy < 0.95 {
			t.Errorf("with HeadOnly %v, the classes %q have accuracy %v", headOnly, m.Labels, score.Accuracy)
		}
		if kept := slices.Equal(before["1.weight"].Bytes(), Must(m.Net.Weights())["1.weight"].Bytes()); kept != headOnly {
			t.Errorf("with HeadOnly %v, whether the first layer was kept is %v", headOnly, kept)
		}

		if r := Must(retrain.Run(t.Context(), c)); r.Version != 0 || r.Promoted || r.Previous != 2 || r.Samples != 0 {
			t.Errorf("a night with nothing new gave %+v", r)
		}
	}
}

// Stripes is a dataset of a program's own, whose classes have no names.
func TestOwnDatasetGrows(t *testing.T) {
	c := retrain.Config{Data: Stripes(150), Registry: registry.Registry{Dir: t.TempDir()}, Trials: 1, Epochs: 1}
	Must(retrain.Run(t.Context(), c))
	if a := loadLive(c).Architecture; a.Name != models.Default || a.Classes != 10 {
		t.Errorf("with no model given, got %+v", a)
	}
	c.Data = Stripes(200)
	if r := Must(retrain.Run(t.Context(), c)); r.Samples != 50 || r.Replayed != 0 || r.Previous != 1 {
		t.Errorf("the second night gave %+v", r)
	}
	c.Restart = true
	if r := Must(retrain.Run(t.Context(), c)); r.Samples != 200 || r.PreviousScore == 0 {
		t.Errorf("a restart gave %+v", r)
	}
}

type scheduleFunc func(int) float64

func (f scheduleFunc) Factor(step int) float64 { return f(step) }

func TestOwnSpaceHasOneWinnerAtAnyParallel(t *testing.T) {
	var weights []string
	for _, parallel := range []int{1, 3} {
		c := shortNight(t, Stripes(200))
		c.Parallel, c.Trials = parallel, 0
		c.Space = func(d *tune.Draw) train.Config {
			rate, half := tune.Grid(d, "rate", 1e-9, 0.05, 1e-8), scheduleFunc(func(int) float64 { return 0.5 })
			return train.Config{BatchSize: 8, Optimizer: optim.SGD{LR: rate, Schedule: half}}
		}
		r := Must(retrain.Run(t.Context(), c))
		if len(r.Trials) != 3 || r.Winner.Trial != 2 || r.Winner.Score < 0.9 || loadLive(c).Config["rate"] != 0.05 {
			t.Errorf("got %+v", r)
		}
		weights = append(weights, weightsFile(c, 1))
	}
	if weights[0] != weights[1] {
		t.Error("the winner depends on Parallel")
	}
}

func TestANightResumesUnlessItsNetworkOrSpaceChanges(t *testing.T) {
	whole := shortNight(t, Stripes(100))
	Must(retrain.Run(t.Context(), whole))

	// night counts the networks that are made, and is cut short at one of them. The first is not for a trial.
	c := shortNight(t, Stripes(100))
	c.Parallel = 1
	night := func(c retrain.Config, cutAt int, offset uint64) (made int, err error) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		c.New = func(classes int, seed uint64) (*models.Model, error) {
			if made++; made == cutAt {
				cancel()
			}
			return perceptron(classes, seed+offset)
		}
		_, err = retrain.Run(ctx, c)
		return made, err
	}
	otherSpace := c
	otherSpace.Space = func(*tune.Draw) train.Config { return train.Config{BatchSize: 7} }
	for i, config := range []retrain.Config{c, c, otherSpace} {
		_, err := night(config, 4, uint64(i%2))
		WantError(t, err, "canceled")
		if searches := Must(filepath.Glob(c.Registry.Dir + "/.searches/model-*")); len(searches) != i+1 {
			t.Errorf("after %d different nights, the searches are %q", i+1, searches)
		}
	}
	if made := Must(night(c, 0, 0)); made != 1+2 || weightsFile(c, 1) != weightsFile(whole, 1) {
		t.Errorf("with two trials left, it made %d networks, or else found another winner", made)
	}
}

func TestInitIsReadOnlyOnTheFirstNight(t *testing.T) {
	t.Setenv("GAGGLE_CACHE", t.TempDir())
	names := map[int]string{0: "cat", 6: "dog"}
	dir := t.TempDir()
	c := shortNight(t, addStripes(dir, 0, 200, names))
	c.New, c.Init, c.HeadOnly = nil, filepath.Join(t.TempDir(), "backbone"), true
	var notices []string
	c.Notice = func(text string) { notices = append(notices, text) }
	OK(Must(perceptron(7, 0)).Save(c.Init))
	r := Must(retrain.Run(t.Context(), c))
	if text := strings.Join(notices, "\n"); r.Winner.Score < 0.9 || !strings.Contains(text, "2 classes in place of 7") {
		t.Errorf("got %+v, and was told: %s", r, text)
	}

	OK(os.RemoveAll(c.Init))
	c.Data = addStripes(dir, 200, 300, names)
	if r := Must(retrain.Run(t.Context(), c)); r.Version != 2 {
		t.Errorf("the second night gave %+v", r)
	}
}

func TestBadConfigs(t *testing.T) {
	for want, spoil := range map[string]func(*retrain.Config){
		"needs Data":             func(c *retrain.Config) { c.Data = nil },
		"Registry with a Dir":    func(c *retrain.Config) { c.Registry.Dir = "" },
		"../up":                  func(c *retrain.Config) { c.Name = "../up" },
		"both are set":           func(c *retrain.Config) { c.Init = "weights.pth" },
		"Epochs -1":              func(c *retrain.Config) { c.Epochs = -1 },
		"Margin from 0 to 1":     func(c *retrain.Config) { c.Margin = math.NaN() },
		"Replay from 0 to 1":     func(c *retrain.Config) { c.Replay = new(1.5) },
		"needs a trained":        func(c *retrain.Config) { c.HeadOnly = true },
		"needs two classes":      func(c *retrain.Config) { c.Data = Stripes(0) },
		"neither a model nor":    func(c *retrain.Config) { c.New = func(int, uint64) (*models.Model, error) { return nil, nil } },
		"its model has 3":        func(c *retrain.Config) { c.New = func(int, uint64) (*models.Model, error) { return perceptron(3, 0) } },
		"share a Group or a Dir": func(c *retrain.Config) { c.Space = func(*tune.Draw) train.Config { return train.Config{Dir: "d"} } },
	} {
		c := shortNight(t, Stripes(100))
		dir := c.Registry.Dir
		spoil(&c)
		_, err := retrain.Run(t.Context(), c)
		WantError(t, err, want)
		if left := Must(os.ReadDir(dir)); len(left) > 0 {
			t.Errorf("%s: the registry has %v", want, left)
		}
	}
}
