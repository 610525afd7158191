package kernel

import "math"

// Negligible is the size at or below which an optimizer's state or a probability is taken as zero. Without it they
// decay into the subnormal numbers, on which some processors are a hundred times slower.
const Negligible = 0x1p-100

func flush(x float32) float32 {
	if math.Abs(float64(x)) <= Negligible {
		return 0
	}
	return x
}

// An SGD holds the numbers of one step of stochastic gradient descent:
//
//	g = Scale × grad + Decay × weight
//	velocity = Momentum × velocity + g
//	weight -= VelocityRate × velocity + GradientRate × g
type SGD struct{ Scale, Decay, Momentum, VelocityRate, GradientRate float32 }

// SGD takes a step.
func (s Set) SGD(weight, velocity, grad []float32, r *SGD) {
	n := s.whole(len(weight))
	if n > 0 {
		o := operands{sizes: [5]int{n}, scalars: [10]float32{Negligible, r.Scale, r.Decay, r.Momentum, r.VelocityRate, r.GradientRate}}
		o.with(0, n, weight, velocity, grad)
		s.run(sgd, &o)
	}
	for i := n; i < len(weight); i++ {
		g := r.Scale*grad[i] + r.Decay*weight[i]
		velocity[i] = flush(r.Momentum*velocity[i] + g)
		weight[i] = weight[i] - r.VelocityRate*velocity[i] - r.GradientRate*g
	}
}

// An Adam holds the numbers of one step of AdamW:
//
//	g = Scale × grad
//	mean = Beta1 × mean + OneMinusBeta1 × g
//	square = Beta2 × square + OneMinusBeta2 × g²
//	weight = WeightScale × weight − StepSize × mean / (RootScale × √square + Eps)
type Adam struct{ Scale, Beta1, OneMinusBeta1, Beta2, OneMinusBeta2, WeightScale, StepSize, RootScale, Eps float32 }

// Adam takes a step.
func (s Set) Adam(weight, mean, square, grad []float32, r *Adam) {
	n := s.whole(len(weight))
	if n > 0 {
		o := operands{sizes: [5]int{n}, scalars: [10]float32{Negligible, r.Scale, r.Beta1, r.OneMinusBeta1, r.Beta2, r.OneMinusBeta2, r.WeightScale, r.StepSize, r.RootScale, r.Eps}}
		o.with(0, n, weight, mean, square, grad)
		s.run(adam, &o)
	}
	for i := n; i < len(weight); i++ {
		g := r.Scale * grad[i]
		mean[i], square[i] = flush(r.Beta1*mean[i]+r.OneMinusBeta1*g), flush(r.Beta2*square[i]+r.OneMinusBeta2*(g*g))
		weight[i] = r.WeightScale*weight[i] - r.StepSize*(mean[i]/(r.RootScale*float32(math.Sqrt(float64(square[i])))+r.Eps))
	}
}
