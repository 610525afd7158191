package train

import "testing"

func TestClassesAreDescribedAsEarlierVersionsDid(t *testing.T) {
	earlier := func(labels ...string) settings {
		s := settings{}
		s.set("classes", len(labels), "("+digest(labels)+")")
		return s
	}
	f := runFolder{settings: settings{"classes": classesSetting(2, []string{`caf\xe9`, "pub"})}}
	for _, stored := range []settings{earlier("caf\xe9", "pub"), earlier("0", "1"), earlier("00", "01")} {
		if found := f.changes(stored); found != "" {
			t.Errorf("the run would not resume: %s", found)
		}
	}
	for _, stored := range []settings{earlier("caf\xe8", "pub"), earlier("1", "0"), earlier("0", "1", "2")} {
		if f.changes(stored) == "" {
			t.Errorf("a run with the classes %s would resume", stored["classes"])
		}
	}
}
