package graph

// These operations occur only in programs for training, and have no entry in the table: most look across the rows of
// a batch, or add to the gradient of a parameter. Every executor lowers them.

// A loss records each row's loss. Its value is the gradient of their mean.
const (
	CrossEntropy Op = "CrossEntropy" // scores; float64: the label smoothing
	NLL          Op = "NLL"          // log probabilities
	MSE          Op = "MSE"          // a vector
	BCE          Op = "BCE"          // logits, against targets
)

// Each of these has the forward node as Of, and takes the settings and the weights from it.
const (
	ConvInputGrad      Op = "ConvInputGrad"      // grad
	LinearInputGrad    Op = "LinearInputGrad"    // grad
	BatchNormAgain     Op = "BatchNormAgain"     // x. It repeats the forward node, whose value then need not be kept.
	BatchNormInputGrad Op = "BatchNormInputGrad" // the BatchNormSums, x
	MaxPoolGrad        Op = "MaxPoolGrad"        // grad, the MaxPool
	AvgPoolGrad        Op = "AvgPoolGrad"        // grad; also of an AdaptiveAvgPool
	ReLUGrad           Op = "ReLUGrad"           // grad, the ReLU
	ActivationGrad     Op = "ActivationGrad"     // grad, x
	SoftmaxGrad        Op = "SoftmaxGrad"        // grad, the Softmax or LogSoftmax

	// BatchNormSums takes grad, x, and if Of has both an addend and a ReLU, Of; and a Trained.
	// Its value is grad from before the ReLU.
	BatchNormSums Op = "BatchNormSums"

	// LayerNormGrad takes grad and x, and a Trained. Its value is the gradient of x.
	LayerNormGrad Op = "LayerNormGrad"

	// AttentionGrad takes grad and the operands of Of, and an int. Its value is the gradient of q, k or v, by that
	// number. All three follow each other, so that an executor can make them at once.
	AttentionGrad Op = "AttentionGrad"
)

// The value of each of these is Summed.
const (
	SumRows     Op = "SumRows"     // grad
	GatherGrad  Op = "GatherGrad"  // grad, indices; of a Gather along the first axis of a Shared table
	StandInGrad Op = "StandInGrad" // *Param: a stand-in, whose gradient an earlier node has made
)

// These have an Of too, but no type and no value. Each adds to the gradients that its Trained names.
const (
	ConvWeightGrad   Op = "ConvWeightGrad"   // grad, x
	LinearWeightGrad Op = "LinearWeightGrad" // grad, x
	BiasGrad         Op = "BiasGrad"         // grad
	ParamGrad        Op = "ParamGrad"        // the Summed gradient of the Trained's Weight
)

// Trained names the parameters whose gradients a node adds to. One that is frozen or absent is nil.
type Trained struct{ Weight, Bias *Param }
