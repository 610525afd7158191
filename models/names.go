package models

import (
	"fmt"
	"maps"
	"strings"
)

// A Net's weights always have the names of torchvision or timm. Files have those of the library that the model came
// from, so that it can load them back.

// layerNames returns the library's name for each layer or free parameter, or nil if those are the Net's own.
// They are the names in a classifier.
func (a Architecture) layerNames() map[string]string {
	if f, _ := a.family(); a.Library == transformers && f.transformersNames != nil {
		return f.transformersNames()
	}
	return nil
}

// inBackbone returns a name without the prefix, such as "vit.", that transformers gives it only in a classifier.
func inBackbone(name string) string {
	_, rest, _ := strings.Cut(name, ".")
	return rest
}

// libraryNames returns a Net's weights under the names that they have in files.
func (a Architecture) libraryNames(weights stateDict) stateDict {
	names := a.layerNames()
	if a.Backbone {
		for own, theirs := range names {
			names[own] = inBackbone(theirs)
		}
	}
	return renameLayers(weights, names)
}

// ownNames returns a file's weights under the names that they have in a Net.
func (a Architecture) ownNames(weights stateDict) stateDict {
	own := map[string]string{}
	for name, theirs := range a.layerNames() {
		own[theirs] = name
		if name != families[a.Name].head {
			own[inBackbone(theirs)] = name
		}
	}
	return renameLayers(weights, own)
}

// renameLayers returns weights with their layers and free parameters renamed. One that is not in the table keeps its
// name.
func renameLayers(weights stateDict, table map[string]string) stateDict {
	renamed := make(stateDict, len(weights))
	for name, t := range weights {
		dot := strings.LastIndexByte(name, '.')
		switch {
		case table[name] != "":
			name = table[name]
		case dot >= 0 && table[name[:dot]] != "":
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

// transformersViTNames returns the names in the files of ViTForImageClassification.
func transformersViTNames(depth int) map[string]string {
	return transformersEncoderNames("vit.", depth, map[string]string{
		"norm1":   "layernorm_before",
		"norm2":   "layernorm_after",
		"mlp.fc1": "intermediate.dense",
		"mlp.fc2": "output.dense",
	})
}

// transformersDINOv2Names returns the names in the files of Dinov2ForImageClassification.
func transformersDINOv2Names(depth int) map[string]string {
	return transformersEncoderNames("dinov2.", depth, map[string]string{
		"norm1":     "norm1",
		"norm2":     "norm2",
		"ls1.gamma": "layer_scale1.lambda1",
		"ls2.gamma": "layer_scale2.lambda1",
		"mlp.fc1":   "mlp.fc1",
		"mlp.fc2":   "mlp.fc2",
		"mlp.in":    "mlp.weights_in",
		"mlp.out":   "mlp.weights_out",
	})
}

// transformersEncoderNames returns the names in either of those, given what else a block has beside its attention.
func transformersEncoderNames(prefix string, depth int, inBlock map[string]string) map[string]string {
	maps.Copy(inBlock, map[string]string{
		"attn.q":    "attention.attention.query",
		"attn.k":    "attention.attention.key",
		"attn.v":    "attention.attention.value",
		"attn.proj": "attention.output.dense",
	})
	names := map[string]string{
		"cls_token":        prefix + "embeddings.cls_token",
		"mask_token":       prefix + "embeddings.mask_token",
		"pos_embed":        prefix + "embeddings.position_embeddings",
		"patch_embed.proj": prefix + "embeddings.patch_embeddings.projection",
		"norm":             prefix + "layernorm",
		"pooler":           prefix + "pooler.dense",
		"head":             "classifier",
	}
	for i := range depth {
		for own, theirs := range inBlock {
			names[fmt.Sprintf("blocks.%d.%s", i, own)] = fmt.Sprintf("%sencoder.layer.%d.%s", prefix, i, theirs)
		}
	}
	return names
}
