package tune_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"

	"github.com/gaggle-ml/gaggle/tune"
)

func Example() {
	type hyper struct{ LR float64 }
	best, err := tune.Study[hyper]{
		Space:     func(d *tune.Draw) hyper { return hyper{LR: d.LogUniform("lr", 1e-4, 1)} },
		Scheduler: tune.ASHA{Grace: 1, Max: 10, Factor: 2},
		Trials:    50,
		Minimize:  true,
	}.Run(context.Background(), func(_ context.Context, t *tune.Trial[hyper]) error {
		for epoch := range t.Steps() { // ends when the scheduler stops this trial
			t.Report(math.Abs(math.Log(t.Params.LR/0.01)) + 1/float64(epoch))
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("lr %.2f after %d epochs\n", best.Params.LR, best.BestStep)
	// Output: lr 0.01 after 10 epochs
}

func ExampleStudy_RunCommand() {
	dir, err := os.MkdirTemp("", "search")
	if err != nil {
		log.Fatal(err)
	}
	best, err := tune.Study[int]{
		Space:  func(d *tune.Draw) int { return tune.Grid(d, "width", 16, 64, 32) },
		Metric: "score",
		Dir:    dir,
	}.RunCommand(context.Background(), tune.Command{
		Args: []string{"echo", `{"score": {width}}`},
		On:   tune.Local{}, // or tune.Slurm{}, or tune.Ray{}
	})
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
	fmt.Println("width", best.Params, "in trial", best.Trial)
	// Output: width 64 in trial 2
}
