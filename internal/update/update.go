// Package update is the language in which optimizers tell executors how to change weights.
package update

// A Rule is one step of stochastic gradient descent, as PyTorch takes it.
type Rule struct {
	LR, Momentum, WeightDecay float32
}

// An Optimizer gives the rule for each step.
type Optimizer interface {
	// Rule returns the rule for a step, counted from 0, or an error if the optimizer's settings are not valid.
	Rule(step int) (Rule, error)
}
