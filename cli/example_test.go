package cli_test

import (
	"fmt"
	"os"

	"github.com/gaggle-ml/gaggle/cli"
)

// A real main function is just os.Exit(cli.Main(nil)). This one supplies its own command line.
func ExampleMain() {
	os.Args = []string{"gaggle", "data", "check", "sample", "--split", "test"}
	fmt.Println("exit status", cli.Main(nil))
	// Output:
	// CLASS        TEST
	// Ankle boot   95
	// Bag          95
	// Coat         115
	// Dress        93
	// Pullover     111
	// Sandal       87
	// Shirt        97
	// Sneaker      95
	// T-shirt/top  107
	// Trouser      105
	//
	// 1000 samples, 0 problems.
	// exit status 0
}
