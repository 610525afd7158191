package source

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
)

// splitCase lists some paths. It wants those that are picked for each of three readers, or a part of the error.
type splitCase struct {
	paths                 string
	train, score          string
	split, wantedForSplit string
}

func (c splitCase) check(t *testing.T, pick func(d *Dataset, paths []string) (string, error)) {
	t.Helper()
	try := func(config Config, want string) {
		t.Helper()
		got, err := pick(&Dataset{name: "d", config: config}, strings.Fields(c.paths))
		if err != nil {
			got = fmt.Sprint("error: ", err)
		}
		if got != want {
			t.Errorf("%s with Test %t and Split %q gave %q, want %q", c.paths, config.Test, config.Split, got, want)
		}
	}
	try(Config{}, c.train)
	try(Config{Test: true}, c.score)
	if c.split != "" {
		try(Config{Split: c.split}, c.wantedForSplit)
	}
}

func TestSplitsOfFolders(t *testing.T) {
	for _, c := range []splitCase{
		{"train/a/1.png val/a/1.png test/a/1.png models/x.txt", "train", "val", "TEST", "test"},
		{"Training/a/1.png Testing/a/1.png", "Training", "Testing", "train", "Training"},
		{"train/a/1.png Validation/a/1.png pictures/1.png", "train", "Validation", "val", "Validation"},
		{"train/a/1.png hard/a/1.png", "train", "train", "hard", "hard"},
		{"train/a/1.png train/cover.png valid/a/1.png x/1.png", "train", "valid", "all", ""},
		{"train/a/1.png test/1.png", "train", "test", "val", `error: d has no split "val", only test, train`},
		{"train/0.tar val/0.tar", "train", "val", "", ""},
		{"train/1.png train/metadata.csv test/1.png test/metadata.csv", "train", "test", "", ""},
		{"val/a/1.png test/a/1.png", "error: d has no training split: choose one of test, val with --split", "val", "", ""},
		{"2024/a/1.png 2025/a/1.png", "", "", "2025", "2025"},
		{"seg_train/a/1.png seg_test/a/1.png seg_pred/1.png", "seg_train", "seg_test", "test", "seg_test"},
		{"Training-Set/a/1.png test-set/a/1.png val/a/1.png", "Training-Set", "val", "all", ""},
		{"train/train/a/1.png test/test/a/1.png", "train/train", "test/test", "", ""},

		// These are classes.
		{paths: "train/1.png test/1.png"},
		{paths: "train/1.png train/steam/1.png train/backup.tar car/1.png"},
		{paths: "bullet_train/a/1.png freight_train/a/1.png test_tube/a/1.png"},
		{paths: "valid/may/1.png invalid/may/1.png"},
	} {
		c.check(t, func(d *Dataset, paths []string) (string, error) {
			fsys := fstest.MapFS{}
			for _, path := range paths {
				fsys[path] = new(fstest.MapFile)
			}
			return d.pickFolder(fsys)
		})
	}
}

func TestSplitsOfShards(t *testing.T) {
	const neither = "constraint-0.tar latest.tar"
	for _, c := range []splitCase{
		{"train-0.tar train-1.tar test-0.tar validation-0.tar", "train-0.tar train-1.tar", "validation-0.tar",
			"test", "test-0.tar"},
		{"x_Train0.tar x_VAL0.tar", "x_Train0.tar", "x_VAL0.tar", "all", "x_Train0.tar x_VAL0.tar"},
		{neither, neither, neither, "", ""},
		{"blood-test-train.tar blood-test-val.tar", "blood-test-train.tar", "blood-test-val.tar", "", ""},
		{"part-0.tar val-0.tar", "part-0.tar", "val-0.tar", "", ""},
		{"train-0.tar fold1-0.tar", "train-0.tar", "train-0.tar", "fold1", "fold1-0.tar"},
		{"/test/train/0.tar /test/val/0.tar", "/test/train/0.tar", "/test/val/0.tar", "", ""},
		{"split=train/0.parquet split=test/0.parquet", "split=train/0.parquet", "split=test/0.parquet", "", ""},
		{"/test/0.tar /test/1.tar", "/test/0.tar /test/1.tar", "/test/0.tar /test/1.tar", "", ""},
		{"test-0.tar", "test-0.tar", "test-0.tar", "train", `error: d has no split "train", only test`},
	} {
		c.check(t, func(d *Dataset, paths []string) (string, error) {
			picked, err := d.pickShards(paths)
			return strings.Join(picked, " "), err
		})
	}
}
