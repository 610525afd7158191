// User is a program written against the release, with its public packages alone. Built against the release, it wrote
// the checksums and some of the fixtures. The tests build it against this tree.
package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/models"
)

var commands = map[string]func(){
	"weights":     printWeights,
	"photos":      writePhotos,
	"camera":      writeCamera,
	"save":        saveOwn,
	"load":        loadOwn,
	"start":       startRun,
	"finish":      finishRun,
	"trial":       trial,
	"environment": saveEnvironment,
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		log.Fatalf("usage: user COMMAND, which is one of %v", slices.Sorted(maps.Keys(commands)))
	}
	commands[os.Args[1]]()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// checksum returns the SHA-256 of the names, shapes and bytes of a model's weights, in order of name.
func checksum(m *models.Model) string {
	weights := must(m.Net.Weights())
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		fmt.Fprintln(hash, name, weights[name].Shape())
		hash.Write(weights[name].Bytes())
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// saveEnvironment writes the names of its environment variables to a file, and reports as a trial does.
func saveEnvironment() {
	var names []string
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	check(os.WriteFile(os.Args[2], []byte(strings.Join(names, "\n")), 0o644))
	fmt.Println(`{"loss": 0}`)
}
