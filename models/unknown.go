package models

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/remote/hub"
)

// A model whose architecture has no family here still runs as an ONNX file. Its error has the Python that writes one.

// familyList sums up [Names].
const familyList = "ConvNet, ResNet, ViT, DINOv2, ConvNeXt, MobileNetV3 or EfficientNet"

const exportIntro = "export it with this Python, which needs the package onnxscript, and open model.onnx:\n"

const exportStateDict = exportIntro + `
import torch
model = ...  # your module, with its weights loaded
images = torch.zeros(2, 3, 224, 224)  # or whatever it takes
torch.onnx.export(model.eval(), (images,), "model.onnx", dynamic_shapes=[{0: "batch"}])`

const exportTimm = exportIntro + `
import timm, torch
model = timm.create_model(%q, pretrained=True)
images = torch.zeros(2, *model.pretrained_cfg["input_size"])
torch.onnx.export(model.eval(), (images,), "model.onnx", dynamic_shapes=[{0: "batch"}])`

// exportTransformers takes the model's class, the arguments that find it, and the lines that make its inputs.
const exportTransformers = exportIntro + `
import torch, transformers
model = transformers.%s.from_pretrained(%s)%s
torch.onnx.export(model.eval(), (), "model.onnx", kwargs=dict(inputs), dynamic_shapes=dict.fromkeys(inputs, free))`

const imageInputs = `
processor = transformers.AutoImageProcessor.from_pretrained(%s)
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
	repo, onHub := strings.CutPrefix(spec, hub.Scheme)
	name, revision, pinned := strings.Cut(repo, "@")
	name = strings.TrimSuffix(name, "/")
	switch {
	case c.Architecture != "" && onHub && pinned:
		return fmt.Sprintf(exportTimm, "hf-hub:"+name+"@"+revision)
	case c.Architecture != "" && onHub:
		return fmt.Sprintf(exportTimm, "hf-hub:"+name)
	case c.Architecture != "":
		return fmt.Sprintf(exportTimm, "local-dir:"+spec)
	case onHub && pinned:
		return c.transformersHint(fmt.Sprintf("%q, revision=%q", name, revision))
	case onHub:
		return c.transformersHint(fmt.Sprintf("%q", name))
	}
	return c.transformersHint(fmt.Sprintf("%q", spec))
}

// transformersHint is exportHint for that library, given the arguments of from_pretrained.
func (c *anyConfig) transformersHint(source string) string {
	class := "AutoModel"
	if len(c.Architectures) > 0 && pythonName.MatchString(c.Architectures[0]) { // it is to be run, so it must be a name
		class = c.Architectures[0]
	}
	inputs := imageInputs
	if c.Vocabulary != nil {
		inputs = textInputs
	}
	return fmt.Sprintf(exportTransformers, class, source, fmt.Sprintf(inputs, source))
}
