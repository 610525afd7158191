// Package web holds the server's page, and the styles and scripts that the dashboard and reports share with it.
//
// The pages are plain HTML, CSS and ES modules, with no build step. They load nothing from elsewhere, and may have no
// inline script or style. With chromium on the path, this tests them and saves pictures of each:
//
//	go test ./interop -run 'Page|Dashboard' -screenshots "$PWD/pictures"
package web

import (
	"bytes"
	"embed"
	"io/fs"
	"net/http"
	"path"
	"time"
)

//go:embed index.html assets
var files embed.FS

// BaseStyles has the colours, the type and the common parts, for a page that is a file of its own.
//
//go:embed assets/base.css
var BaseStyles string

// Logo is an SVG image.
//
//go:embed assets/logo.svg
var Logo string

// contentSecurityPolicy lets a page load only its own files, and makes the browser refuse to parse a string as markup.
const contentSecurityPolicy = "default-src 'none'; " +
	"script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Page serves the server's page. Its URLs are relative: it expects [Assets] at _/assets/ and the status at _/status.
func Page(w http.ResponseWriter, r *http.Request) { ServeFile(w, r, files, "index.html") }

// Assets serves the styles and scripts, at paths such as /base.css.
func Assets() http.Handler { return Folder(files, "assets") }

// Folder serves the files in a folder of fsys, and does not list them.
func Folder(fsys fs.FS, dir string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name := path.Clean("/" + r.URL.Path) // rooted, so that ".." cannot leave dir
		ServeFile(w, r, fsys, dir+name)
	})
}

// ServeFile serves a page or an asset from fsys, under a strict content security policy.
func ServeFile(w http.ResponseWriter, r *http.Request, fsys fs.FS, name string) {
	content, err := fs.ReadFile(fsys, name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	h := w.Header()
	h.Set("Content-Security-Policy", contentSecurityPolicy)
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-cache")
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
