package remote

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
)

// scheme returns an address's scheme in lower case, or "" for a path.
func scheme(address string) string {
	name, _, isURL := strings.Cut(address, "://")
	if !isURL || strings.Contains(name, "/") {
		return ""
	}
	return strings.ToLower(name)
}

// IsURL reports whether an address has a scheme, even one that is not read.
func IsURL(address string) bool { return scheme(address) != "" }

// Check returns an error unless a Client can read an address.
func Check(address string) error {
	if _, err := parse(address); err != nil {
		return fmt.Errorf("%s: %w", Redact(address), err)
	}
	return nil
}

// parse splits an address. That of a service is not escaped, as in its own tools: all after the bucket is a name.
func parse(address string) (*url.URL, error) {
	switch name := scheme(address); {
	case services[name] != nil:
		bucket, object, _ := strings.Cut(address[len(name+"://"):], "/")
		if !isBucketName(bucket) {
			return nil, fmt.Errorf("expected %s://BUCKET/NAME, with any credentials in the environment", name)
		}
		return &url.URL{Scheme: name, Host: bucket, Path: "/" + object}, nil
	case name == "s3" || name == "gs" || name == "hf":
		return nil, fmt.Errorf("%s URLs are read only by a program that imports package objectstore", name)
	case name != "http" && name != "https":
		return nil, fmt.Errorf("%s URLs are not read: use HTTP(S), s3://, gs://, hf://datasets/ or a pipe: source",
			name)
	}
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("not a valid URL") // err would repeat any password
	}
	return u, nil
}

func isBucketName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"
	return strings.Trim(name, ".") != "" && strings.Trim(name, allowed) == ""
}

// Origin returns the scheme and the host, or the bucket, of an address.
func Origin(address string) string {
	u, err := parse(address)
	if err != nil {
		return ""
	}
	return originOf(u)
}

func originOf(u *url.URL) string { return u.Scheme + "://" + strings.ToLower(u.Host) }

// WithoutPassword returns an address without its user and password.
func WithoutPassword(address string) string { return userInfo.ReplaceAllString(address, "://") }

// Join returns the address of a file in a folder. The name has forward slashes, and is not escaped.
// It keeps the folder's password and query.
func Join(folder, name string) string {
	u, err := parse(folder)
	if err != nil || CanList(folder) {
		return strings.TrimSuffix(folder, "/") + "/" + name
	}
	escaped := (&url.URL{Path: name}).EscapedPath()
	return u.JoinPath(escaped).String()
}

// Resolve returns the address that a file at base means by ref. On the same server, that takes base's password.
// A relative ref with no query also takes base's, which is how a signature covers a whole folder.
func Resolve(base, ref string) (string, error) {
	from, err := parse(base)
	if err != nil {
		return "", fmt.Errorf("%s: %w", Redact(base), err)
	}
	if IsURL(ref) {
		to, err := parse(ref)
		if err != nil || from.User == nil || to.User != nil || originOf(to) != originOf(from) {
			return ref, err
		}
		to.User = from.User
		return to.String(), nil
	}
	if CanList(base) {
		if !path.IsAbs(ref) {
			folder, _ := path.Split(from.Path)
			ref = folder + ref
		}
		return from.Scheme + "://" + from.Host + path.Clean(ref), nil
	}

	relative, err := url.Parse(ref)
	if err != nil || relative.Scheme != "" { // a file name with a percent sign or a colon
		relative = &url.URL{Path: ref}
	}
	to := from.ResolveReference(relative)
	if relative.Host == "" && relative.RawQuery == "" {
		to.RawQuery = from.RawQuery
	}
	return to.String(), nil
}
