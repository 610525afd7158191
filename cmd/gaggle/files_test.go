package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/vision"
)

func TestEvalPredictAndServeReduceAPhotoAlike(t *testing.T) {
	s := newShell(t)
	s.convNet("net", 1)
	photo := Oriented(JPEG(Noise(301, 243, 3)), 6)
	WriteFile(s.path("photos/0/a.jpg"), photo)
	predicted := s.result("predict net photos --top 1").Top[0]

	var whole vision.Image
	OK(vision.Decode(&whole, photo))
	unreduced := Must(Must(models.Load(s.path("net"))).Predict(&whole))[0]
	const rounding = 1e-6
	if math.Abs(unreduced.Probability-predicted.Probability) < 10*rounding {
		t.Fatalf("predict gave %+v, too near the whole picture's %+v to show that it was reduced", predicted, unreduced)
	}

	WriteFile(s.path(fmt.Sprintf("right/%d/a.jpg", predicted.Class)), photo)
	s.run("data pack right --out shards")
	for _, d := range []string{"right", "shards"} {
		if got := math.Exp(-s.result("eval net --data " + d).Loss); math.Abs(got-predicted.Probability) > rounding {
			t.Errorf("eval of %s gave the probability %v, and predict %v", d, got, predicted.Probability)
		}
	}

	_, at := s.listening("serve net")
	reply := Must(http.Post(at.URL+"/net", "image/jpeg", bytes.NewReader(photo)))
	defer reply.Body.Close()
	var served struct{ Probabilities []float64 }
	OK(json.NewDecoder(reply.Body).Decode(&served))
	if got := served.Probabilities[0]; math.Abs(got-predicted.Probability) > rounding {
		t.Errorf("serve gave the probability %v, and predict %v", got, predicted.Probability)
	}
}

// The first release read all the splits as one, as --split all does.
func TestWorkOnAllSplitsDoesNotGoOnWithOne(t *testing.T) {
	s := newShell(t)
	const rows = 40 // in each shard
	// One of these sorts before train, so that no row of that is known. With the other, more are known than it has.
	for _, other := range []string{"test", "val"} {
		for i, split := range []string{"train", other} {
			var members []string
			for row := i * rows; row < (i+1)*rows; row++ {
				key := fmt.Sprint(row)
				members = append(members, key+".png", string(Stripes(2*rows).PNG(row)), key+".cls", fmt.Sprint(row%2))
			}
			s.writeTar(other+"-shards/"+split+"-0.tar", members...)
		}
		tune := fmt.Sprintf("tune --smoke-test --data %s-shards --model-dir %[1]s-registry", other)
		s.run(tune + " --split all")
		s.fails(tune+" --from-existing", 1, "go on with --split all")
	}

	const train = "train --data val-shards --out run"
	s.run(train + " --epochs 1 --split all")
	s.fails(train+" --epochs 2", 1, "--split all resumes it")
}
