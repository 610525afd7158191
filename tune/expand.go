package tune

import (
	"maps"
	"slices"
	"strings"
)

// Expand returns the arguments of a trial.
func (c Command) Expand(trial Status, dir string, steps int) []string {
	// The settings come last, so that one named "epochs" or "args" outranks the placeholder of that name.
	words := map[string][]string{
		"trial":     {formatValue(trial.Trial)},
		"trial_dir": {dir},
		"epochs":    {formatValue(steps)},
	}
	var all []string
	for _, name := range slices.Sorted(maps.Keys(trial.Config)) {
		if _, isFlag := trial.flags[name]; !isFlag {
			all = append(all, "--"+name)
		}
		all = append(all, trial.words(name)...)
	}
	words["args"] = all
	texts := map[string]string{"args": shellQuote(all...)} // within a longer argument, which is then a shell's script
	for name := range trial.Config {
		words[name] = trial.words(name)
		delete(texts, name)
	}

	var pairs []string
	for name := range words {
		text, quoted := texts[name]
		if !quoted {
			text = strings.Join(words[name], "")
		}
		pairs = append(pairs, "{"+name+"}", text, "${"+name+"}", "${"+name+"}")
	}
	replacer := strings.NewReplacer(pairs...)

	args := []string{}
	for i, arg := range c.Args {
		name, braced := placeholderName(arg)
		whole, known := words[name]
		switch {
		case i == 0: // the program is never left out
			args = append(args, replacer.Replace(arg))
		case trial.lacks(arg) || (i+1 < len(c.Args) && trial.lacksValue(arg, c.Args[i+1])):
		case braced && known:
			args = append(args, whole...)
		default:
			args = append(args, replacer.Replace(arg))
		}
	}
	return args
}

// losesScript reports whether Expand leaves out a whole script, such as that of sh -c.
func (c Command) losesScript(trial Status) bool {
	i := slices.IndexFunc(c.Args, func(arg string) bool { return trial.lacks(arg) && strings.Contains(arg, " ") })
	return i > 0 && c.Args[i-1] == "-c"
}

// placeholderName returns the name in an argument that is just {name}.
func placeholderName(arg string) (name string, ok bool) {
	name, opened := strings.CutPrefix(arg, "{")
	name, closed := strings.CutSuffix(name, "}")
	return name, opened && closed
}

// words returns the arguments that stand for a setting: one, or none for a flag that is off.
func (s Status) words(name string) []string {
	flag, isFlag := s.flags[name]
	switch {
	case !isFlag:
		return []string{formatValue(s.Config[name])}
	case s.Config[name] == true:
		return []string{flag}
	}
	return nil
}

// lacks reports whether an argument holds an absent setting. A shell's ${name} does not count.
func (s Status) lacks(arg string) bool {
	return slices.ContainsFunc(s.absent, func(name string) bool {
		return strings.Count(arg, "{"+name+"}") > strings.Count(arg, "${"+name+"}")
	})
}

// lacksValue reports whether two arguments are --name and {name} for an absent setting.
// Left alone, that option would take whatever comes next as its value.
func (s Status) lacksValue(option, value string) bool {
	name, braced := placeholderName(value)
	named := strings.HasPrefix(option, "-") && dropSeparators.Replace(option) == dropSeparators.Replace(name)
	return braced && named && slices.Contains(s.absent, name)
}
