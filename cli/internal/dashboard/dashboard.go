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

// readBudget is how long a request reads before it answers with what it has.
const readBudget = 250 * time.Millisecond

// Config says what a dashboard shows.
type Config struct {
	Dirs   []string // searched with all that is below them
	Server string   // the URL of a model server's page to link to, if there is one
}

// New returns the handler of a dashboard. It may be mounted under any prefix that ends in a slash.
func New(c Config) http.Handler {
	all := &catalog{dirs: c.Dirs}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { web.ServeFile(w, r, files, "index.html") })
	mux.Handle("GET /assets/", http.StripPrefix("/assets", web.Folder(files, "assets")))
	mux.Handle("GET /web/", http.StripPrefix("/web", web.Assets()))
	mux.HandleFunc("GET /api/index", func(w http.ResponseWriter, _ *http.Request) {
		reply(w, http.StatusOK, map[string]any{"server": c.Server, "entries": all.list()})
	})
	mux.HandleFunc("GET /api/{kind}", func(w http.ResponseWriter, r *http.Request) {
		s := all.source(r.PathValue("kind"), r.URL.Query().Get("name"))
		if s == nil {
			reply(w, http.StatusNotFound, map[string]string{"error": "there is no such run or search"})
			return
		}
		reply(w, http.StatusOK, s.read(parseQuery(r.URL.Query()), time.Now().Add(readBudget)))
	})
	return mux
}

func parseQuery(values url.Values) query {
	page, _ := strconv.Atoi(values.Get("page")) // anything else is the first
	return query{sort: values.Get("sort"), reverse: values.Get("reverse") == "true", state: values.Get("state"), page: page}
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // only a client that has gone makes it fail
}
