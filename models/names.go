package models

import (
	"fmt"
	"strings"

	"github.com/gaggle-ml/gaggle/tensor"
)

// A Net's weights always have torchvision's names. Files have those of the library that the model came from, so that
// it can load them back.

// layerNames returns the library's name for each layer, or nil if those are the Net's own.
func (a Architecture) layerNames() map[string]string {
	if f := families[a.Name]; a.Library == transformers && f.transformersNames != nil {
		return f.transformersNames()
	}
	return nil
}

// libraryNames returns a Net's weights under the names that they have in files.
func (a Architecture) libraryNames(weights map[string]tensor.Tensor) map[string]tensor.Tensor {
	return renameLayers(weights, a.layerNames())
}

// ownNames returns a file's weights under the names that they have in a Net.
func (a Architecture) ownNames(weights map[string]tensor.Tensor) map[string]tensor.Tensor {
	own := map[string]string{}
	for name, theirs := range a.layerNames() {
		own[theirs] = name
		// transformers saves a backbone alone without the prefix that it has in a classifier.
		if _, bare, ok := strings.Cut(theirs, "."); ok && name != families[a.Name].head {
			own[bare] = name
		}
	}
	return renameLayers(weights, own)
}

// renameLayers returns weights with their layers renamed. A layer that is not in the table keeps its name.
func renameLayers(weights map[string]tensor.Tensor, table map[string]string) map[string]tensor.Tensor {
	renamed := make(map[string]tensor.Tensor, len(weights))
	for name, t := range weights {
		if dot := strings.LastIndexByte(name, '.'); dot >= 0 && table[name[:dot]] != "" {
			name = table[name[:dot]] + name[dot:]
		}
		renamed[name] = t
	}
	return renamed
}

// transformersResNetNames returns the name in ResNetForImageClassification of each layer that a ResNet may have.
func transformersResNetNames(depth int) map[string]string {
	names := map[string]string{"fc": "classifier.1"}
	add := func(conv, norm, theirs string) {
		names[conv] = "resnet." + theirs + ".convolution"
		names[norm] = "resnet." + theirs + ".normalization"
	}
	add("conv1", "bn1", "embedder.embedder")
	for stage, blocks := range resNetBlocks[depth] {
		for block := range blocks {
			own := fmt.Sprintf("layer%d.%d.", stage+1, block)
			theirs := fmt.Sprintf("encoder.stages.%d.layers.%d.", stage, block)
			for i := range 3 {
				add(fmt.Sprint(own, "conv", i+1), fmt.Sprint(own, "bn", i+1), fmt.Sprint(theirs, "layer.", i))
			}
			add(own+"downsample.0", own+"downsample.1", theirs+"shortcut")
		}
	}
	return names
}
