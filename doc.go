// Package gaggle has no code of its own. The library is the packages below it, and cmd/gaggle is the command.
//
//	tensor       arrays, and the files that hold them
//	dist         groups of processes, and their collectives
//	objectstore  s3://, gs:// and hf://datasets/ addresses, for the other packages
//	vision       images, and their preprocessing
//	data         datasets and batches; data/source opens one of any kind
//	nn           layers, and plans that run and train them
//	optim        optimizers
//	onnx         ONNX files, read and written as networks
//	models       built-in architectures, pretrained weights, and the model folder
//	train        the training loop, in one process or several
//	quantize     models in 8-bit integers
//	tune         search with early stopping
//	registry     versions of named models
//	retrain      the nightly cycle: a search on new data, and a gate before the winner goes live
//	serve        a registry's live models over HTTP
//	cli          the command line, for a main of your own
//
// Package gpu, which runs networks on NVIDIA GPUs, is a module of its own.
package gaggle
