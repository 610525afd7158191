package tune_test

import (
	"context"
	"fmt"
	"log"
	"math"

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
