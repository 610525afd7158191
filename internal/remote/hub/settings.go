package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// settings are what Hugging Face's environment variables say, with its defaults.
type settings struct {
	endpoint  string
	cache     string
	token     string
	offline   bool
	headStall time.Duration // the longest silence when asking which version a file has
	getStall  time.Duration // and when downloading it; 0 means package remote's default
}

func readSettings() (settings, error) {
	s := settings{
		endpoint:  strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		offline:   isOn("HF_HUB_OFFLINE") || isOn("TRANSFORMERS_OFFLINE"),
		headStall: cmp.Or(seconds("HF_HUB_ETAG_TIMEOUT"), 10*time.Second),
		getStall:  seconds("HF_HUB_DOWNLOAD_TIMEOUT"),
		cache:     cmp.Or(pathIn("HF_HUB_CACHE"), pathIn("HUGGINGFACE_HUB_CACHE")),
	}
	home := homeDir()
	if s.cache == "" {
		if home == "" {
			return s, errors.New("there is no place for downloads: set HF_HOME to a folder")
		}
		s.cache = filepath.Join(home, "hub")
	}
	if isOn("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
		return s, nil
	}
	s.token = strings.TrimSpace(os.Getenv("HF_TOKEN"))
	tokenFile := pathIn("HF_TOKEN_PATH")
	if tokenFile == "" && home != "" {
		tokenFile = filepath.Join(home, "token")
	}
	if s.token == "" && tokenFile != "" {
		text, err := os.ReadFile(tokenFile)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return s, fmt.Errorf("reading the token: %w", err)
		}
		s.token = strings.Trim(string(text), "\ufeff \t\r\n")
	}
	return s, nil
}

// homeDir returns Hugging Face's folder, which is under ~/.cache on every system, or "" if the user has no home.
func homeDir() string {
	if dir := pathIn("HF_HOME"); dir != "" {
		return dir
	}
	if dir := pathIn("XDG_CACHE_HOME"); dir != "" {
		return filepath.Join(dir, "huggingface")
	}
	if user, err := os.UserHomeDir(); err == nil {
		return filepath.Join(user, ".cache", "huggingface")
	}
	return ""
}

// pathIn returns the path in a variable. A leading "~/" is the user's home, as it is to Hugging Face's own client.
func pathIn(variable string) string {
	path := os.Getenv(variable)
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if user, err := os.UserHomeDir(); err == nil {
			return filepath.Join(user, rest)
		}
	}
	return path
}

func isOn(variable string) bool {
	return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(os.Getenv(variable)))
}

// seconds returns the duration in a variable, or 0 if it holds no positive whole number.
func seconds(variable string) time.Duration {
	n, err := strconv.ParseUint(os.Getenv(variable), 10, 32)
	if err != nil {
		return 0
	}
	return time.Duration(n) * time.Second
}
