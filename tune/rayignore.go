package tune

// This file has the rules by which Ray leaves files out of an upload. They are those of .gitignore, except that each
// file stands alone: a line with ! undoes only the earlier lines of its own file.

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
)

// An ignoreRule is a line of an ignore file.
type ignoreRule struct {
	paths   *regexp.Regexp // relative to the file's folder
	negated bool
}

// ignores holds the rules of each ignore file, by its folder.
type ignores map[string][][]ignoreRule

// defaultIgnores returns what Ray leaves out of any folder.
func defaultIgnores() ignores {
	list, overridden := os.LookupEnv("RAY_OVERRIDE_RUNTIME_ENV_DEFAULT_EXCLUDES")
	if !overridden {
		list = ".git,.venv,venv,__pycache__"
	}
	return ignores{".": {parseIgnoreFile(strings.ReplaceAll(list, ",", "\n"))}}
}

// read adds the ignore files that lie in dir.
func (all ignores) read(folder fs.FS, dir string) error {
	names := []string{".rayignore"}
	if os.Getenv("RAY_RUNTIME_ENV_IGNORE_GITIGNORE") != "1" {
		names = append(names, ".gitignore")
	}
	for _, name := range names {
		text, err := fs.ReadFile(folder, path.Join(dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		all[dir] = append(all[dir], parseIgnoreFile(string(text)))
	}
	return nil
}

// has reports whether the ignore file of any folder above name leaves it out.
func (all ignores) has(name string, isDir bool) bool {
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		relative := strings.TrimPrefix(name, dir+"/")
		for _, rules := range all[dir] {
			if ignoredBy(rules, relative, isDir) {
				return true
			}
		}
	}
	return false
}

// ignoredBy applies the last rule that matches a name.
func ignoredBy(rules []ignoreRule, name string, isDir bool) bool {
	// A rule such as data/ matches what a folder holds. Unless some of that may be let back in, it need not be walked.
	if isDir && !slices.ContainsFunc(rules, func(r ignoreRule) bool { return r.negated }) {
		name += "/"
	}
	for _, rule := range slices.Backward(rules) {
		if rule.paths.MatchString(name) {
			return !rule.negated
		}
	}
	return false
}

// parseIgnoreFile skips comments, and lines that are not valid patterns.
func parseIgnoreFile(text string) (rules []ignoreRule) {
	for line := range strings.Lines(strings.TrimPrefix(text, byteOrderMark)) {
		line = strings.TrimSpace(line)
		glob, negated := strings.CutPrefix(line, "!")
		if strings.HasPrefix(line, "#") || strings.Trim(glob, "/") == "" {
			continue
		}
		expression := globToken.ReplaceAllStringFunc(strings.TrimPrefix(glob, "/"), translateGlobToken)
		if !strings.Contains(strings.TrimSuffix(glob, "/"), "/") { // a bare name matches at any depth
			expression = "(.+/)?" + expression
		}
		switch {
		case strings.HasSuffix(glob, "/"):
			expression += ".*"
		case !negated && !strings.HasSuffix(glob, "/*"):
			expression += "(/.*)?"
		}
		if paths, err := regexp.Compile("(?s)^" + expression + "$"); err == nil {
			rules = append(rules, ignoreRule{paths: paths, negated: negated})
		}
	}
	return rules
}

// globToken matches a wildcard, a class of characters, or one character, which may be escaped.
var globToken = regexp.MustCompile(`^\*\*/|/\*\*/|/\*\*$|/\*$|\[!?\]?[^\]]*\]|\\?.`)

// translateGlobToken returns the regular expression for a globToken.
func translateGlobToken(token string) string {
	wildcards := map[string]string{
		"**/": "(.+/)?", "/**/": "/(.+/)?", "/**": "/.*", "/*": "/[^/]+", "*": "[^/]*", "?": "[^/]",
	}
	switch {
	case wildcards[token] != "":
		return wildcards[token]
	case strings.HasPrefix(token, "[!"):
		return "[^" + token[2:]
	case len(token) > 1 && token[0] == '[':
		return token
	}
	return regexp.QuoteMeta(strings.TrimPrefix(token, `\`))
}
