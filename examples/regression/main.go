// Regression learns to predict the last column of a table of numbers from the others. It publishes the model, which
// goes live unless it is worse than the live one, and then serves the registry, as "gaggle serve" would.
//
//	awk 'BEGIN { print "area,age,price"; for (i = 0; i < 2000; i++) {
//		a = 30 + 170 * rand(); y = 80 * rand(); print a "," y "," a * (4000 - 25 * y) } }' > flats.csv
//	go run ./examples/regression flats.csv models &
//	curl 127.0.0.1:8080/v2/models/table/infer \
//		-d '{"inputs": [{"name": "input", "datatype": "FP32", "shape": [1, 2], "data": [100, 40]}]}'
package main

import (
	"context"
	"encoding/csv"
	"flag"
	"fmt"
	"log"
	"math"
	"net"
	"os"
	"strconv"

	"github.com/gaggle-ml/gaggle/data"
	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/nn"
	"github.com/gaggle-ml/gaggle/optim"
	"github.com/gaggle-ml/gaggle/registry"
	"github.com/gaggle-ml/gaggle/serve"
	"github.com/gaggle-ml/gaggle/tensor"
	"github.com/gaggle-ml/gaggle/train"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	flag.Parse()
	if flag.NArg() != 2 {
		log.Fatal("usage: regression [-addr ADDRESS] TABLE.csv REGISTRY")
	}
	ctx, r := context.Background(), registry.Registry{Dir: flag.Arg(1)}
	if err := trainAndPublish(ctx, flag.Arg(0), r); err != nil {
		log.Fatal(err)
	}
	log.Fatal(listen(ctx, r, *addr))
}

func trainAndPublish(ctx context.Context, path string, r registry.Registry) error {
	inputs, targets, err := readTable(path)
	if err != nil {
		return err
	}
	columns := len(inputs) / len(targets)
	table, err := data.FromTensors(data.Tensors{
		"input":  tensor.Of(inputs, len(targets), columns),
		"target": tensor.Of(targets),
	})
	if err != nil {
		return err
	}
	var trainingRows, validationRows []int
	for row := range table.Len() {
		if data.IsValidation(row) { // which stays so as the table grows
			validationRows = append(validationRows, row)
		} else {
			trainingRows = append(trainingRows, row)
		}
	}
	training, validation := data.Subset(table, trainingRows), data.Subset(table, validationRows)

	model, err := models.CustomTensors("regression", newNetwork(columns, targets), []int{columns}, 0)
	if err != nil {
		return err
	}
	adam := optim.AdamW{LR: 0.01, Schedule: optim.Cosine{}}
	samples := train.Tensors{Loss: nn.MSE, Data: training, Validation: validation}
	status, err := train.RunTensors(ctx, model, samples, train.Config{Epochs: 50, BatchSize: 128, Optimizer: adam})
	if err != nil {
		return err
	}
	fmt.Printf("The root mean squared error is %.4g.\n", math.Sqrt(status.Validation.Loss))

	rule := registry.Rule{Compare: train.ByLoss(validation, nn.MSE, train.EvalConfig{})}
	outcome, err := r.Publish(ctx, "table", model, rule)
	if err != nil {
		return err
	}
	fmt.Printf("Version %d is stored. Live: %v\n", outcome.Version, outcome.Promoted)
	return nil
}

// A network takes and gives numbers in the table's own units, so its callers need not scale anything.
type network struct {
	Layers nn.Sequential
	Mean   *nn.Parameter // of the targets
	std    float64
}

func newNetwork(columns int, targets []float32) *network {
	var mean, variance float64
	for _, y := range targets {
		mean += float64(y) / float64(len(targets))
	}
	for _, y := range targets {
		variance += math.Pow(float64(y)-mean, 2) / float64(len(targets))
	}
	layers := nn.Sequential{
		&nn.BatchNorm{Channels: columns}, // it learns each column's mean and spread
		&nn.Linear{In: columns, Out: 64},
		nn.Func(nn.Value.ReLU),
		&nn.Linear{In: 64, Out: 1},
	}
	shift := &nn.Parameter{Shape: []int{1}, Mean: mean, Frozen: true}
	return &network{Layers: layers, Mean: shift, std: math.Sqrt(variance)}
}

func (n *network) Forward(x nn.Value) nn.Value {
	return n.Layers.Forward(x).Scale(n.std).Add(n.Mean.Value(x))
}

// readTable reads a CSV file with a header. It returns the last column as targets, and the others, by rows, as inputs.
func readTable(path string) (inputs, targets []float32, err error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer f.Close()
	records, err := csv.NewReader(f).ReadAll()
	if err != nil {
		return nil, nil, err
	}
	if len(records) < 2 || len(records[0]) < 2 {
		return nil, nil, fmt.Errorf("%s needs a header, a row, and two columns or more", path)
	}
	for row, record := range records[1:] {
		for column, text := range record {
			x, err := strconv.ParseFloat(text, 32)
			if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
				return nil, nil, fmt.Errorf("%s, row %d: %q is %q, and not a number", path, row+1, records[0][column], text)
			}
			if column+1 < len(record) {
				inputs = append(inputs, float32(x))
			} else {
				targets = append(targets, float32(x))
			}
		}
	}
	return inputs, targets, nil
}

// listen returns only if serving fails.
func listen(ctx context.Context, r registry.Registry, addr string) error {
	server, err := serve.New(r, serve.Config{})
	if err != nil {
		return err
	}
	defer server.Close()
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	fmt.Printf("Listening on http://%s\n", listener.Addr())
	return server.Serve(ctx, listener)
}
