// Gaggle takes a model from data to a live endpoint: it trains across processes, tunes, publishes and serves.
//
// Try "gaggle demo", and see "gaggle --help" for the rest.
package main

import (
	"os"

	"github.com/gaggle-ml/gaggle/internal/cli"
	"github.com/gaggle-ml/gaggle/internal/launch"
)

func main() {
	launch.Supervise()
	os.Exit(cli.Main(os.Args[1:], os.Stdout, os.Stderr))
}
