// Package update describes one step of an optimizer. Package optim makes such rules, and executors apply them.
package update

// A Rule is one step of SGD or AdamW, as PyTorch takes it.
type Rule struct {
	LR, Momentum, WeightDecay float64
	Nesterov                  bool
	Clip                      float64 // the most for the norm of all gradients together; 0 means no limit

	// For AdamW, Momentum is the first beta.
	Adam       bool
	Beta2, Eps float64
	Step       int // from 0; AdamW's bias correction depends on it

	Groups *Groups // nil if all parameters are alike; an executor asks For about each
	Factor float64 // the schedule's, which LR includes and the rates of Groups do not
}

// An Optimizer gives the rule for each step.
type Optimizer interface {
	// Rule returns the rule for a step, counted from 0, or an error if the optimizer's settings are not valid.
	Rule(step int) (Rule, error)
}
