package gaggle

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	. "github.com/gaggle-ml/gaggle/internal/testkit"
)

var (
	fencedCode  = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCode  = regexp.MustCompile("`[^`]*`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.*?) *\r?$`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

// prose returns a page without its blocks of code.
func prose(files fs.FS, page string) string {
	return fencedCode.ReplaceAllString(string(Must(fs.ReadFile(files, page))), "")
}

// hasAnchor reports whether one of a page's headings has that anchor, as GitHub makes them.
func hasAnchor(files fs.FS, page, anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(prose(files, page), -1), func(match []string) bool {
		return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
	})
}

// brokenLinks returns a page's relative links that lead to no file, or to no heading in it.
func brokenLinks(files fs.FS, page string) (broken []string) {
	for _, match := range linkTarget.FindAllStringSubmatch(inlineCode.ReplaceAllString(prose(files, page), ""), -1) {
		link := match[1]
		if strings.Contains(link, "://") {
			continue
		}
		target := page
		file, anchor, _ := strings.Cut(link, "#")
		if file != "" {
			target = path.Join(path.Dir(page), file)
		}
		if _, err := fs.Stat(files, target); err != nil || anchor != "" && !hasAnchor(files, target, anchor) {
			broken = append(broken, link)
		}
	}
	return broken
}

func TestLinksResolve(t *testing.T) {
	root := os.DirFS(".")
	pages := slices.Concat([]string{"README.md"}, Must(fs.Glob(root, "docs/*.md")), Must(fs.Glob(root, "docs/*/*.md")))
	for _, page := range pages {
		for _, link := range brokenLinks(root, page) {
			t.Errorf("%s: the link to %s is broken", page, link)
		}
	}

	sample := fstest.MapFS{
		"b.md": {Data: []byte("# Go's `dist`\n```sh\n# comment\n```\n")},
		"docs/a.md": {Data: []byte("# Top\n[1](#top) [2](../b.md#gos-dist) [3](https://example.com/x) `f[4](x)`\n" +
			"[`5`](b.md) [6](#bottom) [7](../b.md#comment)")},
	}
	if got, want := fmt.Sprint(brokenLinks(sample, "docs/a.md")), "[b.md #bottom ../b.md#comment]"; got != want {
		t.Errorf("found the broken links %s, want %s", got, want)
	}
}
