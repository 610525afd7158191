package table

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/gaggle-ml/gaggle/data/folder"
	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

// read reads a table that lies beside a few files.
func read(text string, c Columns) (*Table, error) {
	fsys := fstest.MapFS{"t": {Data: []byte(text)}, "a": {}, "b/c": {}, "d": {}, "train/a": {}, "val/a": {}}
	return Read(fsys, "t", c, func(name string) bool { return name == "train" || name == "val" })
}

func TestATableIsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "file,label\na,3\nb/c,café au lait\n"
	want := []folder.Entry{{Path: "a", Class: "3"}, {Path: "b/c", Class: "café au lait"}}
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	for _, text := range []string{
		clean,
		"\ufeff" + strings.NewReplacer(",", ";", "\n", "\r\n").Replace(clean),
		strings.NewReplacer(",", "|", "\n", "\r").Replace(clean),
		Must(utf16.String(strings.ReplaceAll(clean, ",", "\t"))),
		"sep=;\nFILE;Label;;\n;;;\n./a;3,00;;\n\nb\\c;café au lait\n;;;",
		"My 5\" pets, by file\n,\n File Name , LABEL \n a , 3.0 \n \"b/c\", \"café au lait\"\n",
		"\tnote\tlabel\tfile_name\n0\t\t3\ta\n1\t\"two\nlines\"\tcafé au lait\tb/c\n",
		`{"file_name": "a", "label": 3.0, "boxes": [1]}` + "\r\n\n" +
			`{"Label": "caf\u00e9 au lait", "file_name": "b/c"}`,
	} {
		table, err := read(text, Columns{})
		if err != nil {
			t.Errorf("%q: %v", text, err)
			continue
		}
		if got, problems := table.Images(""); !slices.Equal(got, want) || problems != nil {
			t.Errorf("%q gives %q, with the problems %v", text, got, problems)
		}
	}
}

func TestThousandsAreNotDecimals(t *testing.T) {
	got, _ := Must(read("file;label\na;10\nd;10,000\nb/c;10.000\n", Columns{})).Images("")
	if want := "[{a 10} {d 10,000} {b/c 10.000}]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestWhatIsNoTableSaysWhy(t *testing.T) {
	for text, want := range map[string]string{
		"":                                "no header",
		"file,label\n,\n":                 "no rows",
		"Pets\nBild;Tier\na;cat\n":        `no column file_name or file among "Bild", "Tier": --image-field`,
		"file,kind\na,cat,black\n":        `no column label among "file", "kind": --label-field`,
		`{"path": "a", "label": 1}`:       `among "label", "path"`,
		"file,label,label\na,cat,dog\n":   `two columns are named "label"`,
		"file,label\na,cat\nd,caf\xe9\n":  "line 3 is not UTF-8",
		"f\x00i\x00l\x00e\x00":            "line 1 is not UTF-8",
		"PK\x03\x04\x14\x00":              "save it as CSV",
		"file,label\n\na,\"cat\nd,dog\n":  `line 3: extraneous or missing "`,
		"{\"file\": \"a\"}\n\n{\"file\":": "line 3 is not one JSON object",
		"file,label\nx,cat\ny,dog\n":      `line 2: the file "x" is missing, and no other row's file is there`,
	} {
		WantError(t, Err(read(text, Columns{})), want)
	}
}

func TestProblemsHaveTheirLines(t *testing.T) {
	for text, want := range map[string]string{
		"Pets\r\n\r\nBild,Tier,Note\r\na,cat,\"two\r\nlines\"\r\n\r\nx,cat\rd, \r./a,dog\rb,cat\r,cat\rb/c,a,b,c": `[` +
			`{7 the file "x" is missing} {8 the label is empty} {9 "a" is repeated from line 4} ` +
			`{10 "b" is not a file} {11 the file's name is empty} ` +
			`{12 it has 4 cells, and the header 3: a cell with ',' in it needs quotes}]`,
		`{"Bild": "a", "Tier": null}` + "\n\n" + `{"Bild": "d", "Tier": [1]}` + "\n" + `{"Bild": "b/c"}`: `[` +
			`{1 the label is empty} {3 a label is one name or number, found [1]} {4 the label is empty}]`,
		"Bild,Tier\na,\"cat\nd,dog\"\nb/c,#N/A": `[` +
			`{2 the label "cat\nd,dog" has a line break or another control character} ` +
			`{4 the label is #N/A, which stands for an empty cell}]`,
	} {
		if _, got := Must(read(text, Columns{File: "bild", Label: "Tier"})).Images(""); fmt.Sprint(got) != want {
			t.Errorf("%q has the problems %v", text, got)
		}
	}
	doubt := Must(read("file,label\na,cat\nd,Cat\n", Columns{})).Doubt()
	if !strings.Contains(doubt, `"Cat" on line 3`) {
		t.Errorf("the doubt is %q", doubt)
	}
}

func TestSplits(t *testing.T) {
	for text, want := range map[string]string{
		"file,label,split\na,cat,Train\nd,dog,val\nx,,test\n": "[test train val] [{d dog}] []",
		"file,label,split\na,cat,train\na,cat,val\nd,cat,\n": `[train val] [] ` +
			`[{3 "a" is repeated from line 2} {4 the split is empty}]`,
		"file,label\ntrain/a,cat\nval/a,dog\n": "[train val] [{val/a dog}] []",
	} {
		table := Must(read(text, Columns{}))
		images, problems := table.Images("val")
		if got := fmt.Sprint(table.Splits(), images, problems); got != want {
			t.Errorf("%q gives %s", text, got)
		}
	}
	if splits := Must(read("file,label\ntrain/a,train\nval/a,val\n", Columns{})).Splits(); splits != nil {
		t.Errorf("classes are taken for the splits %q", splits)
	}
}

func TestAnyLabelComesBackOnItsLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		labels := rapid.SliceOfN(rapid.StringMatching(`é[,;|\t\n" a]*z`), 1, 5).Draw(t, "labels")
		var text strings.Builder
		w := csv.NewWriter(&text)
		w.Comma = rapid.SampledFrom([]rune(separators)).Draw(t, "separator")
		w.UseCRLF = rapid.Bool().Draw(t, "CRLF")
		OK(w.WriteAll([][]string{{"label", "file"}}))
		var want []row
		for _, label := range labels {
			want = append(want, row{line: strings.Count(text.String(), "\n") + 1, file: "a", label: label})
			OK(w.WriteAll([][]string{{label, "a"}}))
		}
		if got := Must(parse("t", text.String(), Columns{})); !slices.Equal(got, want) {
			t.Errorf("%q gives %v", &text, got)
		}
	})
}

func FuzzTable(f *testing.F) {
	f.Add("sep=;\nfile;label;split\n\"a\";3.0;val\r\nd;;\n")
	f.Add(`{"file": "a", "label": [1]}`)
	f.Add("\xff\xfef\x00")
	f.Fuzz(func(t *testing.T, text string) {
		table, err := read(text, Columns{})
		if err != nil {
			return
		}
		if images, problems := table.Images(""); len(images)+len(problems) != len(table.rows) {
			t.Errorf("%d rows give %d images and %d problems", len(table.rows), len(images), len(problems))
		}
	})
}
