// Package dashboard serves a page of the training runs and searches in some folders. It only reads them.
package dashboard

import (
	"embed"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/gaggle-ml/gaggle/internal/web"
)

//go:embed index.html assets
var files embed.FS

// readBudget is how long a request may read a log file before it answers with what it has. The next request reads on.
const readBudget = 250 * time.Millisecond

// Config says what a dashboard shows.
type Config struct {
	Dirs   []string // the folders to look in, and below
	Server string   // the URL of a model server's page to link to, if there is one
	Token  string   // if set, requests for anything but the page's own files must bear it
}

// New returns the handler of a dashboard. It may be mounted under any prefix that ends in a slash.
func New(c Config) http.Handler {
	d := &dashboard{catalog: catalog{dirs: c.Dirs}, serverURL: c.Server}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", servePage)
	mux.Handle("GET /assets/", http.StripPrefix("/assets", web.Folder(files, "assets")))
	mux.Handle("GET /web/", http.StripPrefix("/web", web.Assets()))
	mux.Handle("GET /api/index", requireToken(c.Token, d.serveIndex))
	mux.Handle("GET /api/{kind}", requireToken(c.Token, d.serveEntry))
	return mux
}

func requireToken(token string, handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !web.Authorized(r, token) {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, http.StatusUnauthorized, `expected the dashboard's token, as "Authorization: Bearer TOKEN"`)
			return
		}
		handle(w, r)
	}
}

func servePage(w http.ResponseWriter, r *http.Request) { web.ServeFile(w, r, files, "index.html") }

// A dashboard serves the API that the page polls.
type dashboard struct {
	catalog   catalog
	shelf     shelf
	serverURL string
}

// serveIndex lists the runs and searches.
func (d *dashboard) serveIndex(w http.ResponseWriter, _ *http.Request) {
	entries := d.shelf.withNights(d.catalog.list())
	writeJSON(w, http.StatusOK, map[string]any{"server": d.serverURL, "entries": entries})
}

// serveEntry answers /api/run?name=NAME and /api/search?name=NAME with a snapshot.
func (d *dashboard) serveEntry(w http.ResponseWriter, r *http.Request) {
	params := r.URL.Query()
	t := d.catalog.find(r.PathValue("kind"), params.Get("name"))
	if t == nil {
		writeError(w, http.StatusNotFound, "there is no such run or search")
		return
	}
	deadline := time.Now().Add(readBudget)
	writeJSON(w, http.StatusOK, t.read(parseQuery(params), &d.shelf, deadline))
}

func parseQuery(params url.Values) query {
	page, _ := strconv.Atoi(params.Get("page"))   // what is not a number means the first page
	trial, _ := strconv.Atoi(params.Get("trial")) // and here, none
	return query{
		sort:    params.Get("sort"),
		reverse: params.Get("reverse") == "true",
		state:   params.Get("state"),
		page:    page,
		trial:   trial,
	}
}

func writeError(w http.ResponseWriter, status int, text string) {
	writeJSON(w, status, map[string]string{"error": text})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has left
}
