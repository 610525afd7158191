package retrain

// This file deals with classes that the live model has and the data lacks, as when it holds only the day's files.
// The winner is free to forget them, and the gate has no row that would show it.

import (
	"fmt"
	"slices"

	"github.com/gaggle-ml/gaggle/internal/classes"
	"github.com/gaggle-ml/gaggle/internal/file/jsonfile"
)

// absentClasses returns those of the version that the night continues, if any, that the data does not name.
func (p *plan) absentClasses() (absent []string) {
	if !p.FromExisting {
		return nil
	}
	labels, names := p.Data.Labels(), classes.Names(p.Start.Labels, p.Start.ClassCount())
	match := classes.Find(labels, names)
	if len(labels) == 0 || match.Found == 0 && len(labels) == len(names) { // they match by position
		return nil
	}
	for class, name := range names {
		if !slices.Contains(match.Numbers, class) {
			absent = append(absent, name)
		}
	}
	return absent
}

// announceAbsent warns of the absent classes that the night's model still has.
func (p *plan) announceAbsent() {
	absent := p.absentClasses()
	if len(absent) == 0 {
		return
	}
	names := classNames(p.first)
	kept := slices.DeleteFunc(absent, func(name string) bool { return !slices.Contains(names, name) })
	if len(kept) > 0 {
		p.Notice(fmt.Sprintf("warning: %s has no samples of %s, which the winner may forget. "+
			"Keep the old samples beside the new.", p.Data, classes.List(kept)))
	}
}

// uncheckedClasses returns the absent classes on which the live version was judged, and the winner was not.
// So once a version has been made live without a class, later nights do without it too.
func (j *judge) uncheckedClasses() (unchecked []string, err error) {
	absent := j.absentClasses()
	if len(absent) == 0 {
		return nil, nil
	}
	verdict, err := j.Registry.Verdict(j.Name, j.Live)
	if err != nil {
		return nil, err
	}
	for _, c := range jsonfile.As[Figures](verdict.Figures).Classes { // another program's figures name no class
		checked := slices.ContainsFunc(j.figures.Classes, func(w ClassFigures) bool { return w.Name == c.Name })
		if !checked && slices.Contains(absent, c.Name) {
			unchecked = append(unchecked, c.Name)
		}
	}
	return unchecked, nil
}
