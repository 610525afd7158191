package traits

// plainRegimen is that of ConvNet and the ResNets, whose search draws SGD's rate from low to high.
// Stored runs and searches resume only while its numbers stay as they are.
func plainRegimen(low, high float64) Regimen {
	return Regimen{
		SGD:   Rates{LR: Setting{0.01, low, high}, WeightDecay: Setting{Default: 5e-4}},
		AdamW: Rates{LR: Setting{0.001, low / 10, high / 10}, WeightDecay: Setting{Default: 0.01}},
	}
}

// ConvNet returns the traits of the ConvNet.
func ConvNet() Traits {
	r := plainRegimen(1e-4, 1e-1)
	r.BatchSizes = []int{16, 32, 64}
	r.Momentum = Setting{0.9, 0.1, 0.9}
	return Traits{ // its images are small and centred, so they are not augmented
		ServedAs:     "mnist",
		FixedSize:    true,
		FromScratch:  r,
		FineTune:     r,
		TrialThreads: 1,
		LayerSizes:   []int{32, 64, 128, 192},
	}
}

// ResNet returns the traits of the ResNets.
func ResNet() Traits {
	return imageNetTraits(plainRegimen(1e-3, 1e-1), plainRegimen(3e-4, 1e-2))
}

// imageNetTraits are those of a network for photos. It adds to the regimens what all such have in common.
func imageNetTraits(fromScratch, fineTune Regimen) Traits {
	t := Traits{Augment: true, Pretrained: true, FromScratch: fromScratch, FineTune: fineTune}
	for _, r := range []*Regimen{&t.FromScratch, &t.FineTune} {
		r.BatchSizes = []int{16, 32}
		r.Momentum = Setting{0.9, 0.8, 0.95}
		r.SGD.WeightDecay.Low, r.SGD.WeightDecay.High = 1e-5, 1e-3
		r.AdamW.WeightDecay.Low, r.AdamW.WeightDecay.High = 1e-3, 1e-1 // AdamW scales it by a small rate
	}
	return t
}

// around returns a default that a search draws from a third of to three times.
func around(x float64) Setting { return Setting{x, x / 3, x * 3} }

// adamWRegimen is the usual way to train a newer network. It has a rate for SGD too, in case that is asked for.
func adamWRegimen(adamW, sgd float64) Regimen {
	return Regimen{
		PreferAdamW:       true,
		SGD:               Rates{LR: around(sgd), WeightDecay: Setting{Default: 1e-4}},
		AdamW:             Rates{LR: around(adamW), WeightDecay: Setting{Default: 0.05}},
		DecayMatricesOnly: true,
		Cosine:            true,
		WarmUp:            500,
		Clip:              1,
	}
}

// fineTuning is adamWRegimen for trained weights. The last layer is often new, so it learns faster than the rest.
// Runs are short, and crops are mild, since it takes many epochs to profit from harsh ones.
func fineTuning(adamW, sgd float64) Regimen {
	r := adamWRegimen(adamW, sgd)
	r.AdamW.HeadLR = around(2e-3)
	r.SGD.HeadLR = around(max(sgd, 3e-3))
	r.WarmUp = 100
	r.CropScale = [2]float64{0.5, 1}
	return r
}

// BatchNorm returns the traits of MobileNetV3 and EfficientNet. Batch norms let a network take large steps.
func BatchNorm() Traits {
	return imageNetTraits(adamWRegimen(2e-3, 0.03), fineTuning(1e-3, 0.01))
}

// LayerNorm returns the traits of ViT and ConvNeXt.
func LayerNorm() Traits {
	return imageNetTraits(adamWRegimen(3e-4, 3e-3), fineTuning(1e-4, 3e-4))
}

// DINOv2 returns traits that are gentler still, since its features do not survive a ViT's rate.
func DINOv2() Traits { return imageNetTraits(adamWRegimen(3e-4, 3e-3), fineTuning(2e-5, 3e-5)) }

// Folded returns the traits of a network with no norms, as when an exporter has folded them into its convolutions.
// Nothing then keeps its values in range.
func Folded() Traits { return imageNetTraits(adamWRegimen(3e-4, 3e-3), fineTuning(1e-4, 1e-3)) }

// Small returns the traits of a small network of any kind. Its weights are large, and so can its steps be.
func Small() Traits { return imageNetTraits(adamWRegimen(2e-3, 0.01), fineTuning(1e-3, 0.01)) }

// HeadOnly is for a last layer alone. Package train standardises the features, so it suits any backbone.
func HeadOnly() Regimen {
	return Regimen{
		PreferAdamW: true,
		AdamW: Rates{
			LR:          Setting{Default: 1e-3, Low: 5e-4, High: 5e-3},
			WeightDecay: Setting{Default: 0.1, Low: 1e-2, High: 3},
		},
		SGD: Rates{
			LR:          Setting{Default: 1e-2, Low: 1e-3, High: 3e-2},
			WeightDecay: Setting{Default: 1e-3, Low: 1e-4, High: 3e-2},
		},
		DecayMatricesOnly: true,
		Cosine:            true,
		BatchSizes:        []int{32, 64},
		Momentum:          Setting{Default: 0.9, Low: 0.8, High: 0.95},
	}
}
