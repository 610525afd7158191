// Package web is the server's page.
package web

import "net/http"

// Page writes the page.
func Page(w http.ResponseWriter, r *http.Request) { http.NotFound(w, r) }

// Assets serves what the page loads.
func Assets() http.Handler { return http.NotFoundHandler() }
