package main

import (
	"fmt"
	"math"

	"github.com/gaggle-ml/gaggle/tune"
)

// An objective is a function for a searcher to minimise. peers/search_optuna.py has the same ones.
type objective struct {
	name    string
	minimum float64
	value   func(*tune.Draw) float64 // draws its own arguments
}

var objectives = []objective{
	{"branin", 0.397887, branin},
	{"hartmann", -3.32237, hartmann},
	{"mixed", 0, mixed},
}

func square(x float64) float64 { return x * x }

// branin is the Branin function, a curved valley in two dimensions with three equal minima.
func branin(d *tune.Draw) float64 {
	x := d.Uniform("x", -5, 10)
	y := d.Uniform("y", 0, 15)
	valley := y - 5.1*x*x/(4*math.Pi*math.Pi) + 5*x/math.Pi - 6
	return square(valley) + 10*(1-1/(8*math.Pi))*math.Cos(x) + 10
}

var hartmannWells = []struct {
	depth          float64
	scales, centre [6]float64
}{
	{1.0, [6]float64{10, 3, 17, 3.5, 1.7, 8}, [6]float64{0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886}},
	{1.2, [6]float64{0.05, 10, 17, 0.1, 8, 14}, [6]float64{0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991}},
	{3.0, [6]float64{3, 3.5, 1.7, 10, 17, 8}, [6]float64{0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650}},
	{3.2, [6]float64{17, 8, 0.05, 10, 0.1, 14}, [6]float64{0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381}},
}

// hartmann is the Hartmann-6 function, a sum of four Gaussian wells in the unit cube.
func hartmann(d *tune.Draw) float64 {
	var point [6]float64
	for i := range point {
		point[i] = d.Uniform(fmt.Sprint("x", i), 0, 1)
	}
	value := 0.0
	for _, well := range hartmannWells {
		distance := 0.0
		for i, x := range point {
			distance += well.scales[i] * square(x-well.centre[i])
		}
		value -= well.depth * math.Exp(-distance)
	}
	return value
}

// mixed imitates a search for a network. It has each kind of setting, and the best rate depends on the optimizer.
func mixed(d *tune.Draw) float64 {
	optimizer := tune.Choice(d, "optimizer", 0, 1, 2)
	logRate := math.Log10(d.LogUniform("lr", 1e-5, 1))
	activationCost := tune.Choice(d, "activation", 0.2, 0.4, 0, 0.1)
	layers := float64(d.Int("layers", 1, 12))
	width := float64(d.LogInt("width", 8, 1024))
	dropout := d.QUniform("dropout", 0, 0.9, 0.1)

	optimizerCost := []float64{0.3, 0, 0.15}[optimizer]
	bestLogRate := []float64{-1, -3, -4}[optimizer]
	return optimizerCost +
		square(logRate-bestLogRate)/4 +
		activationCost +
		math.Abs(layers-8)/10 +
		square(math.Log2(width)-7)/20 +
		math.Abs(dropout-0.2)
}
