package train_test

import (
	"path/filepath"
	"reflect"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/train"
)

func TestEachSavedModelHasItsOwnAnswers(t *testing.T) {
	newCache(t)
	for _, c := range []train.Config{{}, {HeadOnly: true}, {Balance: true}} {
		c.Epochs, c.Validation, c.Dir = 4, unseen(30), t.TempDir()
		for range 2 { // the second finds the run finished, and saves it again
			Must(train.Run(t.Context(), twoLayers(1), Stripes(50), c))
			for _, dir := range []string{c.Dir, filepath.Join(c.Dir, "best")} {
				m := Must(models.Load(dir))
				want := Must(train.Classify(t.Context(), m, c.Validation, train.EvalConfig{})).Answers(m)
				if !reflect.DeepEqual(m.Answers, want) || want.MeanConfidence < 0.1 {
					t.Errorf("%s has %+v, want %+v", dir, m.Answers, want)
				}
			}
		}

		m := Must(models.Load(c.Dir))
		Must(train.Run(t.Context(), m, Stripes(50), train.Config{Epochs: 1}))
		if m.Answers != nil {
			t.Errorf("without validation, new weights kept %+v", m.Answers)
		}
	}
}
