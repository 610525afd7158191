package hdf5_test

import (
	"fmt"
	"log"

	"github.com/gaggle-ml/gaggle/tensor/hdf5"
)

func Example() {
	file, err := hdf5.Open("testdata/latest.h5")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	array, err := file.Array("train_data", "group/contiguous") // the first of these that it has
	if err != nil {
		log.Fatal(err)
	}
	rows, err := array.ReadRows(2, 5)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(array.Key(), array.Shape(), rows)
	// Output: group/contiguous [12 5] int16[3 5]
}
