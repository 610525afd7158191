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
//	weight -= OfVelocity × velocity + OfGradient × g
type SGD struct{ Scale, Decay, Momentum, OfVelocity, OfGradient float32 }

// SGD takes a step.
func (s Set) SGD(weight, velocity, grad []float32, r *SGD) {
	n := s.whole(len(weight))
	if n > 0 {
		o := operands{sizes: [5]int{n}, scalars: [10]float32{Negligible, r.Scale, r.Decay, r.Momentum, r.OfVelocity, r.OfGradient}}
		o.with(0, n, weight, velocity, grad)
		s.run(sgd, &o)
	}
	for i := n; i < len(weight); i++ {
		g := r.Scale*grad[i] + r.Decay*weight[i]
		velocity[i] = flush(r.Momentum*velocity[i] + g)
		weight[i] = weight[i] - r.OfVelocity*velocity[i] - r.OfGradient*g
	}
}

// An Adam holds the numbers of one step of AdamW:
//
//	g = Scale × grad
//	mean = Beta1 × mean + Rest1 × g
//	square = Beta2 × square + Rest2 × g²
//	weight = Keep × weight − Step × mean / (Root × √square + Eps)
type Adam struct{ Scale, Beta1, Rest1, Beta2, Rest2, Keep, Step, Root, Eps float32 }

// Adam takes a step.
func (s Set) Adam(weight, mean, square, grad []float32, r *Adam) {
	n := s.whole(len(weight))
	if n > 0 {
		o := operands{sizes: [5]int{n}, scalars: [10]float32{Negligible, r.Scale, r.Beta1, r.Rest1, r.Beta2, r.Rest2, r.Keep, r.Step, r.Root, r.Eps}}
		o.with(0, n, weight, mean, square, grad)
		s.run(adam, &o)
	}
	for i := n; i < len(weight); i++ {
		g := r.Scale * grad[i]
		mean[i], square[i] = flush(r.Beta1*mean[i]+r.Rest1*g), flush(r.Beta2*square[i]+r.Rest2*(g*g))
		weight[i] = r.Keep*weight[i] - r.Step*(mean[i]/(r.Root*float32(math.Sqrt(float64(square[i])))+r.Eps))
	}
}
