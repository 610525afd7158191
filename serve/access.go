package serve

import (
	"net/http"
	"slices"
	"strings"

	"github.com/gaggle-ml/gaggle/internal/web"
)

// checkSource returns an error if Config.AllowHosts refuses the request's Host or Origin.
func (s *shared) checkSource(r *http.Request) error {
	if len(s.AllowHosts) == 0 {
		return nil
	}
	err := web.CheckHost(r, s.AllowHosts)
	if err == nil && !s.sharesWith(r.Header.Get("Origin")) {
		err = web.CheckOrigin(r, s.AllowHosts)
	}
	if err != nil {
		return statusError{http.StatusForbidden, err}
	}
	return nil
}

// sharesWith reports whether Config.CORS has an origin.
func (s *shared) sharesWith(origin string) bool {
	return origin != "" && slices.ContainsFunc(s.CORS, func(allowed string) bool {
		return allowed == "*" || strings.EqualFold(allowed, origin)
	})
}

// answerCORS lets the pages of Config.CORS read the reply to a request, whatever that will be.
// If the request is a browser's preflight, which bears no token, it answers it and reports true.
func (s *shared) answerCORS(w http.ResponseWriter, r *http.Request) bool {
	if len(s.CORS) == 0 {
		return false
	}
	header, origin := w.Header(), r.Header.Get("Origin")
	header.Add("Vary", "Origin")
	if !s.sharesWith(origin) {
		return false
	}
	header.Set("Access-Control-Allow-Origin", origin)
	if r.Method != http.MethodOptions || r.Header.Get("Access-Control-Request-Method") == "" {
		header.Set("Access-Control-Expose-Headers", "Retry-After, "+lengthHeader)
		return false
	}

	header.Set("Access-Control-Allow-Methods", "GET, POST")
	header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Content-Encoding, "+lengthHeader+", *")
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}

var errNoToken = statusf(http.StatusUnauthorized, `expected the server's token, as "Authorization: Bearer TOKEN"`)

// checkToken returns an error if a token is set, and the request does not bear it.
func (s *shared) checkToken(r *http.Request) error {
	if web.Authorized(r, s.Token) {
		return nil
	}
	return errNoToken
}

// requireToken wraps a handler so that only authorized requests reach it.
func (s *Server) requireToken(handle http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := s.checkToken(r); err != nil {
			s.refuse(w, r, err)
			return
		}
		handle(w, r)
	}
}
