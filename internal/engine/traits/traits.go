// Package traits says how each kind of network is trained by default. It lies outside the API, so that the defaults
// can change as networks do.
package traits

// Package models sets these. Their arguments are typed any, since internal packages cannot import it.
var (
	// Of returns what suits a models.Architecture, or the default one if it has no name. A custom one has only ServedAs.
	Of func(architecture any) Traits

	// OfModel returns those of a *models.Model's architecture. If that is not built in, its graph decides them.
	OfModel func(model any) Traits
)

// Traits are what suits an architecture, so that no other package has to tell them apart by name.
type Traits struct {
	ServedAs   string // the name that it is published under by default
	Augment    bool   // whether training crops and flips at random by default
	FixedSize  bool   // whether it takes images of one size only
	Pretrained bool   // whether weights from elsewhere are likely to be of an unrelated task, such as ImageNet

	FromScratch, FineTune Regimen // for random weights, and for trained ones
	HeadOnly              Regimen // for the last layer alone

	// TrialThreads is how many threads each trial of a search gets, while many run at once.
	// With 0 they take turns on all the cores, since each needs much memory.
	TrialThreads int
	LayerSizes   []int // that a search draws from; nil if the architecture has none
}

// A Regimen says how to train a model by default, and what a search draws from.
type Regimen struct {
	PreferAdamW bool
	SGD, AdamW  Rates

	DecayMatricesOnly bool       // as in package optim's Groups
	Cosine            bool       // whether the rate falls along a cosine, or else is constant
	WarmUp            int        // the most steps of it; it lasts no more than half an epoch
	Clip              float64    // 0 means never
	CropScale         [2]float64 // of a random crop, as in package vision

	BatchSizes []int   // that a search draws from
	Momentum   Setting // of SGD
}

// Rates are the settings that depend on the optimizer.
type Rates struct {
	LR          Setting
	HeadLR      Setting // of the last layer; zeros mean that it has no rate of its own
	WeightDecay Setting // with no range, a search uses none
}

// A Setting has a default, and the range that a search draws it from.
type Setting struct{ Default, Low, High float64 }
