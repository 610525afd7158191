package interop

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/data/folder"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/train"
)

// A year is a folder of photos that changes each day, and the registry that a nightly command keeps for it.
type year struct {
	*testing.T
	random   *rand.Rand
	dir      string
	registry registry.Registry

	classes int
	photos  map[string]int // the row of Stripes that each path holds
	taken   int            // the rows of Stripes that have been used
	named   int            // the names that have been used

	shown      map[int]map[int]bool // by version, the photos that it or its ancestors had
	validation map[int]bool         // each photo's side, when first it had one
	took       time.Duration        // the last whole night, which only aims the kills
	kills      int
}

// A yearNight is the result of a night, and what it cost.
type yearNight struct {
	Samples, Replayed, Epochs, Version int
	Promoted                           bool
	Reasons                            []string
	Comparison                         struct{ Samples int }

	bytesRead int
}

const yearSearch = "tune --data photos --model-dir models --name shop --trials 2 --epochs 3 --layer-size 32 " +
	"--batch-size 16 --lr 0.01 --momentum 0.8 --json"

func className(class int) string { return fmt.Sprint("kind", class) }

// put writes a photo into a class's folder, under a new name.
func (y *year) put(photo int, class string) string {
	y.named++
	path := filepath.Join(y.dir, "photos", class, fmt.Sprint("roll", y.random.IntN(3)), fmt.Sprint(y.named, ".png"))
	y.photos[WriteFile(path, Stripes(0).PNG(photo))] = photo
	return path
}

// take returns a new photo of a class.
func (y *year) take(class int) int {
	for e := (data.Example{}); ; {
		y.taken++
		if OK(Stripes(0).Read(y.Context(), y.taken, &e)); e.Label == class {
			return y.taken
		}
	}
}

func (y *year) add(class, count int) {
	for range count {
		y.put(y.take(class), className(class))
	}
}

func (y *year) remove(path string) {
	OK(os.Remove(path))
	delete(y.photos, path)
}

// any returns a random file, and its class.
func (y *year) any() (path, class string) {
	paths := slices.Sorted(maps.Keys(y.photos))
	path = paths[y.random.IntN(len(paths))]
	return path, filepath.Base(filepath.Dir(filepath.Dir(path)))
}

// day renames, copies, deletes and adds files. It leaves at most so many.
func (y *year) day(most int) {
	for range 3 {
		path, class := y.any()
		y.put(y.photos[path], class)
		y.remove(path)
	}
	path, class := y.any()
	y.put(y.photos[path], class)
	for first := true; first || len(y.photos) > most-6; first = false {
		path, _ := y.any()
		y.remove(path)
	}
	for range 6 {
		y.add(y.random.IntN(y.classes), 1)
	}
}

func (y *year) command(name string, args ...string) *exec.Cmd {
	cmd := bounded(y.T, name, args...)
	cmd.Dir = y.dir
	cmd.Env = append(cmd.Env, "GAGGLE_CACHE="+filepath.Join(y.dir, "cache"))
	return cmd
}

func (y *year) run(line string) { output(y.T, y.command(gaggle(), strings.Fields(line)...)) }

// kill starts a command, and kills it after a random part of a time.
func (y *year) kill(line string, within time.Duration) {
	cmd := y.command(gaggle(), strings.Fields(line)...)
	OK(cmd.Start())
	time.Sleep(time.Duration(y.random.Float64() * float64(within)))
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	if status := cmd.ProcessState.ExitCode(); status < 0 {
		y.kills++
	} else if status > 0 {
		y.Fatalf("%s ended with status %d", line, status)
	}
}

// night runs a search to its end. Linux adds what a process has read to the count of the shell that waits for it.
func (y *year) night(line string) (n yearNight) {
	start := time.Now()
	out := output(y.T, y.command("sh", "-c", `"$0" `+line+` && cat /proc/$$/io`, gaggle()))
	y.took = time.Since(start)
	result, counts, _ := bytes.Cut(out, []byte("\n"))
	OK(json.Unmarshal(result, &n))
	Must(fmt.Sscanf(string(counts), "rchar: %d", &n.bytesRead))
	return n
}

func (y *year) live() int { return Must(y.registry.Live("shop")) }

// unseen counts the files whose photos a version has not had.
func (y *year) unseen(version int) (files int) {
	for _, photo := range y.photos {
		if !y.shown[version][photo] {
			files++
		}
	}
	return files
}

// promoted notes that the live version came from another, and has had today's photos.
func (y *year) promoted(from int) {
	shown := map[int]bool{}
	maps.Copy(shown, y.shown[from])
	for _, photo := range y.photos {
		shown[photo] = true
	}
	y.shown[y.live()] = shown
}

// checkLive checks the sides that the live model gives the files, and that it knows each of its classes.
// It returns those classes, and how many files validate.
func (y *year) checkLive(night int) (classes, validating int) {
	m := Must(models.Load(y.registry.Path("shop", y.live())))
	files := Must(folder.Open(filepath.Join(y.dir, "photos")))
	history := Must(train.HistoryOf(y.Context(), &m.Info, files))
	for row := range files.Len() {
		photo := y.photos[filepath.Join(y.dir, "photos", files.Path(row))]
		validation, _ := history.Side(row)
		if was, ok := y.validation[photo]; ok && was != validation {
			y.Fatalf("night %d: %s changed sides", night, files.Path(row))
		}
		y.validation[photo] = validation
		if trained := !validation && y.shown[y.live()][photo]; history.Tainted(row) != trained {
			y.Fatalf("night %d: the model is wrong about whether it trained on %s", night, files.Path(row))
		}
		if validation {
			validating++
		}
	}

	m.Labels = nil // the classes came in the order of their numbers, and Stripes has no names
	report := Must(train.Classify(y.Context(), m, data.Subset(Stripes(1<<30), unusedStripes), train.EvalConfig{}))
	for class, score := range report.Classes[:m.Architecture.Classes] {
		if score.Recall() < 0.6 {
			y.Fatalf("night %d: version %d gets %+v of %s", night, y.live(), score, className(class))
		}
	}
	return m.Architecture.Classes, validating
}

var unusedStripes = func() (rows []int) {
	for row := range 200 {
		rows = append(rows, 1_000_000+row)
	}
	return rows
}()

// disk returns the bytes of the searches' journals, and of all else in the registry and the cache.
func (y *year) disk() (journals, rest int) {
	for _, root := range []string{"models", "cache"} {
		_ = filepath.WalkDir(filepath.Join(y.dir, root), func(_ string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || entry.IsDir():
			case entry.Name() == "journal.jsonl":
				journals += int(Must(entry.Info()).Size())
			default:
				rest += int(Must(entry.Info()).Size())
			}
			return nil
		})
	}
	return journals, rest
}

// wrongLabels files many photos of one class under another, so many that a model which believes them has the better
// accuracy. It runs a night, checks that no such model is live, and throws them away.
func (y *year) wrongLabels(night int, line string) yearNight {
	var wrong []string
	for range 250 {
		wrong = append(wrong, y.put(y.take(0), className(1)))
	}
	before := y.live()
	y.kill(line, y.took)
	n := y.night(line)
	if y.live() != before {
		y.promoted(before)
	}
	y.checkLive(night)
	for _, path := range wrong {
		y.remove(path)
	}
	return n
}

// rollBack undoes a night, which then runs again.
func (y *year) rollBack(line string, to int) {
	y.run("models rollback --model-dir models")
	y.run("models prune --keep 0 --model-dir models")
	if n := y.night(line); n.Promoted || y.live() != to || !strings.Contains(fmt.Sprint(n.Reasons), "rolled back") {
		y.Fatalf("the night after a rollback gave %+v", n)
	}
}

// The folder grows until about night 25, and then keeps its size, so that any cost which still grows is that of age.
func TestAHundredNights(t *testing.T) {
	need(t, Err(os.Stat("/proc/self/io")))
	dir := t.TempDir()
	t.Setenv("GAGGLE_CACHE", t.TempDir()) // so that the checks share nothing with the command
	y := &year{
		T: t, random: rand.New(rand.NewPCG(1, 2)), dir: dir, registry: registry.Registry{Dir: filepath.Join(dir, "models")},
		photos: map[string]int{}, shown: map[int]map[int]bool{}, validation: map[int]bool{},
	}
	for ; y.classes < 3; y.classes++ {
		y.add(y.classes, 60)
	}
	y.night(yearSearch)
	y.promoted(0)
	y.checkLive(1)

	const line, prune = yearSearch + " --from-existing", "models prune --model-dir models"
	type cost struct{ bytesRead, rows, journals, disk int }
	var costs [11]cost // the most of any night in each ten, and the disk at their end
	promotions, rolledBack := 0, false
	for night := 2; night <= 100; night++ {
		switch night {
		case 8, 48: // the second is balanced, for a rare class
			if n := y.wrongLabels(night, line); n.Promoted || !strings.Contains(fmt.Sprint(n.Reasons), `class "kind`) {
				t.Fatalf("the night of wrong labels gave %+v", n)
			}
		}
		y.day(360)
		if night == 12 || night == 24 || night == 45 {
			y.add(y.classes, 20)
			y.classes++
		}
		before := y.live()
		for y.random.IntN(3) == 0 {
			y.kill(line, y.took)
		}
		from := y.live() // a night may have been killed when its work was done
		if from != before {
			y.promoted(before)
		}
		n := y.night(line)
		if want := y.unseen(from); n.Samples != want {
			t.Fatalf("night %d has %d new files, and gave %+v", night, want, n)
		}
		if n.Promoted {
			y.promoted(from)
		}
		if y.live() != before {
			promotions++
		}
		classes, validating := y.checkLive(night)
		if classes != y.classes || n.Epochs > 0 && n.Comparison.Samples < validating {
			t.Fatalf("night %d has %d classes and %d validation files, and gave %d classes and %+v",
				night, y.classes, validating, classes, n)
		}
		if night >= 30 && !rolledBack && y.live() != before {
			y.rollBack(line, before)
			rolledBack = true
		}

		c := &costs[(night+9)/10]
		c.bytesRead = max(c.bytesRead, n.bytesRead)
		c.rows = max(c.rows, n.Epochs*(n.Samples+n.Replayed))
		if night%10 == 0 {
			y.kill(prune, y.took/10)
			y.run(prune)
			c.journals, c.disk = y.disk()
			t.Logf("night %d: %d files, %d promotions, %d kills, %+v", night, len(y.photos), promotions, y.kills, *c)
		}
	}

	if promotions < 80 || y.kills < 15 || !rolledBack {
		t.Errorf("there were only %d promotions and %d kills", promotions, y.kills)
	}
	then, now := costs[6], costs[10]
	grew := func(then, now int) bool { return now > then+then/10 }
	if grew(then.bytesRead, now.bytesRead) || grew(then.rows, now.rows) || grew(then.disk, now.disk) {
		t.Errorf("with as many files, the costs grew from %+v to %+v", then, now)
	}
	if now.journals == 0 || now.journals > 100*4096 {
		t.Errorf("the journals hold %d bytes", now.journals)
	}
}
