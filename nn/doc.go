// Package nn builds neural networks, and runs and trains them.
//
// A model is a struct of layers with a Forward method. Layers are only descriptions. [New] calls Forward once to
// trace a graph, and returns a [Net] that holds the weights under PyTorch's names. A Net compiles plans:
// an [Inference] computes outputs, and a [Training] computes gradients and applies an optimizer.
//
// A plan has a largest batch and runs any number of rows up to it, without allocating. Its results do not
// depend on the number of threads, and a row's output does not depend on the other rows.
// On a [Device] other than the CPU, plans do allocate, and results differ in their rounding.
// Arrays are float32, in PyTorch's order: a row of images is [channels][height][width].
package nn
