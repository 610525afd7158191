package torch

import (
	"strings"
	"testing"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

var (
	right, wrong = weightOf(1), weightOf(2)
	scalar       = byteView(2, nums(), nums())
	module       = call("m", "Net") + dict("training", "\x88", "_modules", "}") + "b"
)

// choices all hold the right state dict.
var choices = map[string]string{
	"bare":              right,
	"with an epoch":     dict("weight", byteView(1, nums(), nums()), "bias", scalar, "epoch", num(3)),
	"pair":              tuple(dict("state", wrong, "param_groups", "]"), right),
	"optimizer's key":   dict("optimizerG", dict("state", wrong), "g", right),
	"usual key":         dict("teacher", wrong, "modelStateDict", right),
	"usual keys alone":  dict("best", dict("model", wrong), "model", right),
	"beside an average": dict("ema", dict("state_dict", wrong), "modelEMA", wrong, "student", right),
	"average alone":     dict("model_ema", right, "metrics", dict("loss", scalar)),
	"beside metrics":    dict("loss", scalar, "accuracy", scalar, "g", right),
	"beside a module":   dict("model", module, "state_dict", right),
	"twice":             dict("ema", right+"q\x00", "teacher", wrong, "model", "h\x00", "net", "h\x00"),
	"deepest":           right + strings.Repeat("\x85", maxDepth),
	"in a cycle":        "]q\x00(h\x00" + right + "e",
	"beside a bomb":     "N" + strings.Repeat("q\x00h\x00h\x00\x87", 200) + right + "\x86",
	"beside a command":  dict("run", call("os", "system", str("false")), "model", right),
	"from Python 2": call("collections", "OrderedDict", tuple(tuple("U\x06weight",
		call("torch.nn.parameter", "Parameter")+tuple(byteView(1, nums(), nums()))+"b"))),
}

func TestChoice(t *testing.T) {
	for name, pickle := range choices {
		if weights, err := readBytes(archive(pickle)); err != nil || string(weights["weight"].Bytes()) != "\x01" {
			t.Errorf("%s: got the weight %v and %v", name, weights["weight"].Bytes(), err)
		}
	}
}

func TestNoChoice(t *testing.T) {
	for pickle, want := range map[string]string{
		"N":                      "no model's state dict",
		"}":                      "no model's state dict",
		scalar:                   "no model's state dict",
		dict("optimizer", wrong): "no model's state dict",
		right + strings.Repeat("\x85", maxDepth+1): "no model's state dict",
		dict("model", module, "ema", wrong):        "whole pickled model",
		dict("g", right, "d", tuple(wrong)):        `["d"][0], ["g"]`,
		tuple(strings.Repeat(right, 100)):          "100 state dicts",
		"}(" + str("w") + "q\x00" + scalar + "q\x01" + strings.Repeat("h\x00h\x01", maxTensors) + "u": "65536 tensors",
	} {
		WantError(t, Err(readBytes(archive(pickle))), want)
	}
}
