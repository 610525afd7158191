// Gaggle takes a model from data to a live endpoint: it trains across processes, tunes, publishes and serves.
//
// Try "gaggle demo", and see "gaggle --help" for the rest.
package main

import (
	"os"

	"github.com/gaggle-ml/gaggle/cli"
)

func main() {
	os.Exit(cli.Main(nil))
}
