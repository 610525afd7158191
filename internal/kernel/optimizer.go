package kernel

import "math"

// Negligible is the size at or below which an optimizer's state or a probability is taken as zero. Without it they
// decay into the subnormal numbers, on which some processors are a hundred times slower.
const Negligible = 0x1p-100

// flush returns zero in place of a negligible x.
func flush(x float32) float32 {
	if math.Abs(float64(x)) <= Negligible {
		return 0
	}
	return x
}

// An SGD holds the coefficients of one step of stochastic gradient descent:
//
//	g = Scale × grad + Decay × weight
//	velocity = Momentum × velocity + g
//	weight -= VelocityRate × velocity + GradientRate × g
type SGD struct {
	Scale        float32 // below 1 if the gradients are clipped
	Decay        float32
	Momentum     float32
	VelocityRate float32 // the learning rate, times the momentum for Nesterov's update
	GradientRate float32 // the learning rate for Nesterov's update, and else 0
}

// SGD updates weight and velocity in place. The length is weight's.
func (s Set) SGD(weight, velocity, grad []float32, r *SGD) {
	n := s.vectorPart(len(weight))
	if n > 0 {
		o := operands{
			sizes:   [maxSizes]int{n},
			scalars: [maxScalars]float32{Negligible, r.Scale, r.Decay, r.Momentum, r.VelocityRate, r.GradientRate},
		}
		o.setArrays(0, n, weight, velocity, grad)
		s.run(sgd, &o)
	}
	for i := n; i < len(weight); i++ {
		g := r.Scale*grad[i] + r.Decay*weight[i]
		velocity[i] = flush(r.Momentum*velocity[i] + g)
		weight[i] = weight[i] - r.VelocityRate*velocity[i] - r.GradientRate*g
	}
}

// An Adam holds the coefficients of one step of AdamW:
//
//	g = Scale × grad
//	mean = Beta1 × mean + OneMinusBeta1 × g
//	square = Beta2 × square + OneMinusBeta2 × g²
//	weight = WeightScale × weight − StepSize × mean / (RootScale × √square + Eps)
type Adam struct {
	Scale                float32 // below 1 if the gradients are clipped
	Beta1, OneMinusBeta1 float32 // the caller subtracts in float64, which rounds less
	Beta2, OneMinusBeta2 float32
	WeightScale          float32 // 1 − learning rate × weight decay
	StepSize             float32 // the learning rate, with the bias correction of mean
	RootScale            float32 // the bias correction of √square
	Eps                  float32
}

// Adam updates weight, mean and square in place. The length is weight's.
func (s Set) Adam(weight, mean, square, grad []float32, r *Adam) {
	n := s.vectorPart(len(weight))
	if n > 0 {
		o := operands{
			sizes: [maxSizes]int{n},
			scalars: [maxScalars]float32{
				Negligible, r.Scale, r.Beta1, r.OneMinusBeta1, r.Beta2, r.OneMinusBeta2,
				r.WeightScale, r.StepSize, r.RootScale, r.Eps,
			},
		}
		o.setArrays(0, n, weight, mean, square, grad)
		s.run(adam, &o)
	}
	for i := n; i < len(weight); i++ {
		g := r.Scale * grad[i]
		mean[i] = flush(r.Beta1*mean[i] + r.OneMinusBeta1*g)
		square[i] = flush(r.Beta2*square[i] + r.OneMinusBeta2*(g*g))
		root := float32(math.Sqrt(float64(square[i])))
		weight[i] = r.WeightScale*weight[i] - r.StepSize*(mean[i]/(r.RootScale*root+r.Eps))
	}
}
