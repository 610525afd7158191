package cli

// This file has the types of flags. Each function that adds a flag stores its value in *p, and takes what *p holds
// at the time of the call as the default.

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/internal/file/atomicfile"
	"github.com/gaggle-ml/gaggle/internal/remote"
)

// A flagValue is a pflag.Value that refuses a bad value as it is parsed, so that the error names the flag.
type flagValue[T comparable] struct {
	p     *T
	kind  string // what the help calls the value, such as int or DIR
	parse func(string) (T, error)
}

func (f flagValue[T]) Type() string { return f.kind }

// String is empty for the zero value, so that the help does not show that as a default.
func (f flagValue[T]) String() string {
	var zero T
	if *f.p == zero {
		return ""
	}
	return fmt.Sprint(*f.p)
}

func (f flagValue[T]) Set(text string) error {
	value, err := f.parse(text)
	if err != nil {
		return err
	}
	*f.p = value
	return nil
}

// addFlag adds a flag whose text goes through parse. The help calls its value kind.
func addFlag[T comparable](cmd *cobra.Command, p *T, name, kind, usage string, parse func(string) (T, error)) {
	cmd.Flags().Var(flagValue[T]{p: p, kind: kind, parse: parse}, name, usage)
}

// require makes flags required, and says so in their help.
func require(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		must(cmd.MarkFlagRequired(name))
		cmd.Flags().Lookup(name).Usage += " (required)"
	}
}

// completeWith makes a shell complete a flag with the choices, and not with file names.
func completeWith(cmd *cobra.Command, name string, choices []string) {
	must(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

// must panics on an error from declaring a flag, which can only be a mistake in this package.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// intFlag adds a flag that takes a whole number from least to most.
func intFlag(cmd *cobra.Command, p *int, name string, least, most int, usage string) {
	addFlag(cmd, p, name, "int", usage, func(text string) (int, error) { return parseInt(text, least, most) })
}

func parseInt(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("expected a whole number from %d to %d", least, most)
	}
	return n, nil
}

// floatFlag adds a flag that takes a number that is not negative, and fits in a float32.
func floatFlag(cmd *cobra.Command, p *float64, name, usage string) {
	addFlag(cmd, p, name, "float", usage, func(text string) (float64, error) {
		x, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(x) || x < 0 || x > math.MaxFloat32 {
			return 0, errors.New("expected a finite number that is not negative")
		}
		return x, nil
	})
}

// pairFlag adds a flag that takes two numbers.
func pairFlag(cmd *cobra.Command, p *[2]float64, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		numbers, err := parseNumbers(text)
		if err != nil {
			return err
		}
		if len(numbers) != 2 {
			return errors.New("expected two numbers")
		}
		*p = [2]float64(numbers)
		return nil
	})
}

// parseNumbers parses one or more finite numbers, such as 1,2. It also takes Python's [1, 2] and (1, 2).
func parseNumbers(text string) ([]float64, error) {
	isSeparator := func(r rune) bool { return strings.ContainsRune(",[]() ", r) }
	var numbers []float64
	for _, word := range strings.FieldsFunc(text, isSeparator) {
		x, err := strconv.ParseFloat(word, 64)
		if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
			return nil, fmt.Errorf("expected finite numbers with commas between them, found %q", word)
		}
		numbers = append(numbers, x)
	}
	if len(numbers) == 0 {
		return nil, errors.New("it is empty")
	}
	return numbers, nil
}

// choiceFlag adds a flag that takes one of some lower-case names. It ignores case, and accepts _ for -.
func choiceFlag(cmd *cobra.Command, p *string, name, usage string, choices ...string) {
	list := strings.Join(choices, ", ")
	addFlag(cmd, p, name, "NAME", usage+": "+list, func(text string) (string, error) {
		choice := strings.ReplaceAll(strings.ToLower(text), "_", "-")
		if !slices.Contains(choices, choice) {
			return "", errors.New("expected " + list)
		}
		return choice, nil
	})
	completeWith(cmd, name, choices)
}

// pathFlag adds a flag that takes a path. If kind is DIR, a shell completes only folders.
func pathFlag(cmd *cobra.Command, p *string, name, kind, usage string) {
	checkedPathFlag(cmd, p, name, kind, usage, parsePath)
}

// checkedPathFlag is pathFlag with another parser.
func checkedPathFlag(cmd *cobra.Command, p *string, name, kind, usage string, parse func(string) (string, error)) {
	addFlag(cmd, p, name, kind, usage, parse)
	if kind == "DIR" {
		must(cmd.MarkFlagDirname(name))
	}
}

// parsePath refuses the empty text of an unset shell variable, which would mean the current folder.
func parsePath(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

// outputFlag is pathFlag for what a command writes.
func outputFlag(cmd *cobra.Command, p *string, name, kind, usage string) {
	checkedPathFlag(cmd, p, name, kind, usage, parseOutput)
}

// parseOutput refuses a URL. It would become a folder called "s3:", and the user would think the result safe.
func parseOutput(text string) (string, error) {
	if remote.IsURL(text) {
		return "", errors.New("expected a local path: only gaggle models push writes to a bucket")
	}
	return parsePath(text)
}

// parseNewFile accepts the path of a file to be written, so that no work is done for one that cannot be.
func parseNewFile(text string) (string, error) {
	if _, err := parseOutput(text); err != nil {
		return "", err
	}
	return text, atomicfile.Check(text)
}

// durationFlag adds a flag that takes a time such as 90s or 5m. A bare number means seconds.
func durationFlag(cmd *cobra.Command, p *time.Duration, name, usage string) {
	addFlag(cmd, p, name, "TIME", usage, func(text string) (time.Duration, error) {
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			text += "s"
		}
		d, err := time.ParseDuration(text)
		if err != nil || d <= 0 {
			return 0, errors.New("expected a time such as 90s, 5m or 2h")
		}
		return d, nil
	})
}

// sizeFlag adds a flag that takes a number of bytes, such as 1e9, 500MB or 20GiB.
func sizeFlag(cmd *cobra.Command, p *int64, name, usage string) {
	addFlag(cmd, p, name, "SIZE", usage, remote.ParseSize)
}
