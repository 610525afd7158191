// Package gaggle has no code of its own. The library is the packages below it, and cmd/gaggle is the command.
//
//	tensor    arrays, and the files that hold them
//	dist      groups of processes, and their collectives
//	vision    images, and their preprocessing
//	data      datasets and batches; data/source opens one of any kind
//	nn        layers, and plans that run and train them
//	optim     optimizers
//	models    built-in architectures, and the model folder
//	train     the training loop, in one process or several
//	tune      search with early stopping
//	registry  versions of named models
//	serve     a registry's live models over HTTP
//	cli       the command line, for a main of your own
package gaggle
