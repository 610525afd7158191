package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gaggle-ml/gaggle/models"
	"github.com/gaggle-ml/gaggle/registry"
)

// A checked flag refuses a bad value as it is parsed, so that the error names the flag.
type checked[T comparable] struct {
	value *T
	kind  string
	parse func(string) (T, error)
}

func (f checked[T]) Type() string { return f.kind }

func (f checked[T]) String() string {
	if *f.value == *new(T) {
		return ""
	}
	return fmt.Sprint(*f.value)
}

func (f checked[T]) Set(text string) (err error) {
	*f.value, err = f.parse(text)
	return err
}

func addFlag[T comparable](cmd *cobra.Command, p *T, name, kind, usage string, parse func(string) (T, error)) {
	cmd.Flags().Var(checked[T]{p, kind, parse}, name, usage)
}

// intFlag adds a flag that takes a whole number from least to most. Its default is *p, as for all that follow.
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

// rateFlag adds a flag that takes a finite number that is not negative.
func rateFlag(cmd *cobra.Command, p *float64, name, usage string) {
	addFlag(cmd, p, name, "float", usage, func(text string) (float64, error) {
		x, err := strconv.ParseFloat(text, 64)
		if err != nil || !(x >= 0 && x <= math.MaxFloat32) {
			return 0, errors.New("expected a finite number that is not negative")
		}
		return x, nil
	})
}

// pathFlag adds a flag that refuses the empty text of an unset shell variable, which would mean the current folder.
func pathFlag(cmd *cobra.Command, p *string, name, kind, usage string) {
	addFlag(cmd, p, name, kind, usage, parsePath)
	if kind == "DIR" {
		declare(cmd.MarkFlagDirname(name))
	}
}

func parsePath(text string) (string, error) {
	if text == "" {
		return "", errors.New("it is empty")
	}
	return text, nil
}

func modelFlag(cmd *cobra.Command, p *string, byDefault string) {
	names := strings.Join(models.Names(), ", ")
	addFlag(cmd, p, "model", "M", "the architecture: "+names+" (default "+byDefault+")", func(text string) (string, error) {
		if name := strings.ToLower(text); slices.Contains(models.Names(), name) {
			return name, nil
		}
		return "", errors.New("expected " + names)
	})
	declare(cmd.RegisterFlagCompletionFunc("model", cobra.FixedCompletions(models.Names(), cobra.ShellCompDirectiveNoFileComp)))
}

func threadsFlag(cmd *cobra.Command, p *int) {
	intFlag(cmd, p, "threads", 0, 1<<10, "threads to compute on, which never change the result (default all cores)")
}

func registryFlag(cmd *cobra.Command, r *registry.Registry) {
	pathFlag(cmd, &r.Dir, "model-dir", "DIR", "the registry's folder")
	require(cmd, "model-dir")
}

func nameFlag(cmd *cobra.Command, p *string, byDefault string) {
	addFlag(cmd, p, "name", "NAME", "the model's name in the registry and in its URL (default "+byDefault+")", func(text string) (string, error) {
		return text, registry.CheckName(text)
	})
}

// defaultName is the name that a model of the default architecture is published under.
var defaultName = nameFor("", models.Default)

// nameFor returns the name that a model is published under: the one that was given, or else its architecture's.
func nameFor(name, architecture string) string {
	return cmp.Or(name, models.Architecture{Name: architecture}.Traits().ServedAs)
}

func require(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		declare(cmd.MarkFlagRequired(name))
		cmd.Flags().Lookup(name).Usage += " (required)"
	}
}

// declare checks a call that fails only if it names a flag that does not exist.
func declare(err error) {
	if err != nil {
		panic(err)
	}
}

// arguments requires the named arguments. The last may end in "…" to mean one or more.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("missing %s", strings.Join(names[len(args):], " "))
		}
		if len(args) > len(names) && (len(names) == 0 || !strings.HasSuffix(names[len(names)-1], "…")) {
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
