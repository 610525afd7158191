package models

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/remote/hub"
)

// A model whose architecture has no family here still runs as an ONNX file. Its error has the Python that writes one.

// familyList sums up [Names].
const familyList = "ConvNet, ResNet, ViT, DINOv2, ConvNeXt, MobileNetV3 or EfficientNet"

const exportIntro = "export it with this Python, which needs the package onnxscript, and open "

// exportAny is for a model of which nothing is known.
const exportAny = exportIntro + `model.onnx:

import torch
model = ...  # your module, with its weights loaded
images = torch.zeros(2, 3, 224, 224)  # or whatever it takes
torch.onnx.export(model.eval(), (images,), "model.onnx", output_names=["output"], dynamic_shapes=[{0: "batch"}])`

// exportTimm takes a new folder, in which the configuration keeps the labels and the preprocessing, and the model.
const exportTimm = exportIntro + `the folder %[1]q:

import json, pathlib, timm, torch
model = timm.create_model(%[2]q, pretrained=True)
folder = pathlib.Path(%[1]q)
folder.mkdir(exist_ok=True)
(folder / "config.json").write_text(json.dumps(model.pretrained_cfg))
images = torch.zeros(2, *model.pretrained_cfg["input_size"])
torch.onnx.export(model.eval(), (images,), folder / "model.onnx",
                  output_names=["output"], dynamic_shapes=[{0: "batch"}])`

// exportTransformers takes such a folder, the model's class, the arguments that find it, and lines that make inputs.
const exportTransformers = exportIntro + `the folder %[1]q:

import torch, transformers
model, folder = transformers.%[2]s.from_pretrained(%[3]s), %[1]q
model.config.save_pretrained(folder)%[4]s
torch.onnx.export(model.eval(), (), folder + "/model.onnx", kwargs=dict(inputs),
                  output_names=list(model(**inputs)), dynamic_shapes=dict.fromkeys(inputs, free))`

const imageInputs = `
processor = transformers.AutoImageProcessor.from_pretrained(%s)
processor.save_pretrained(folder)
inputs, free = processor(torch.zeros(2, 3, 224, 224), return_tensors="pt"), {0: "batch"}`

const textInputs = `
model.config.use_cache = False
tokenizer = transformers.AutoTokenizer.from_pretrained(%s)
inputs, free = tokenizer(["a short text"] * 2, return_tensors="pt"), {0: "batch", 1: "length"}`

// notBuiltIn returns the error for a library's architecture that has no family here.
func notBuiltIn(library, architecture string) error {
	return fmt.Errorf("its architecture, %.100q of %s, is %w", architecture, library, errNotBuiltIn)
}

var pythonName = regexp.MustCompile(`^[A-Za-z]\w{0,99}$`)

// exportHint says how to export the model at spec, which is on the Hub or in a folder.
func (c *anyConfig) exportHint(spec string) string {
	absolute, _ := filepath.Abs(spec) // so that "." has a name
	base, forTimm, forTransformers := filepath.Base(absolute), "local-dir:"+spec, strconv.Quote(spec)
	if repo, onHub := strings.CutPrefix(spec, hub.Scheme); onHub {
		name, revision, pinned := strings.Cut(repo, "@")
		name = strings.TrimSuffix(name, "/")
		base, forTimm, forTransformers = path.Base(name), "hf-hub:"+name, strconv.Quote(name)
		if pinned {
			forTimm += "@" + revision
			forTransformers += ", revision=" + strconv.Quote(revision)
		}
	}
	if c.Architecture != "" {
		return fmt.Sprintf(exportTimm, base+"-onnx", forTimm)
	}
	return c.transformersHint(base+"-onnx", forTransformers)
}

// transformersHint is exportHint for that library, given the folder to make and the arguments of from_pretrained.
func (c *anyConfig) transformersHint(folder, source string) string {
	class := "AutoModel"
	if len(c.Architectures) > 0 && pythonName.MatchString(c.Architectures[0]) { // it is to be run, so it must be a name
		class = c.Architectures[0]
	}
	var inputs string
	switch {
	case c.MelBins != nil || c.TextConfig != nil || c.VisionConfig != nil: // it takes sound, or text with images
		return exportAny
	case c.Vocabulary == nil:
		inputs = imageInputs
	case c.EncoderDecoder != true && (c.Positions != nil || c.GPTPositions != nil):
		inputs = textInputs
	default:
		return exportAny
	}
	return fmt.Sprintf(exportTransformers, folder, class, source, fmt.Sprintf(inputs, source))
}
