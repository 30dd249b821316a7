// Package console is the web console: a page of plain JavaScript modules, which
// gets all that it shows from the HTTP API. web/main.js is where it starts.
package console

import (
	"cmp"
	"embed"
	"io/fs"
	"net/http"
)

//go:embed web
var files embed.FS

// policy lets the page load its own files and call its own origin, and nothing
// else. With no trusted type, the browser refuses to parse any string as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Register serves the page at "/", and its files under "/console/". They are
// the same for every daemon, so they need no token, and other sites may link to them.
func Register(mux *http.ServeMux) {
	mux.HandleFunc("GET /{$}", serve)
	mux.HandleFunc("GET /console/{file...}", serve)
}

func serve(w http.ResponseWriter, r *http.Request) {
	name := "web/" + cmp.Or(r.PathValue("file"), "index.html")
	if info, err := fs.Stat(files, name); err != nil || info.IsDir() || r.URL.Path == "/console/" {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Security-Policy", policy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, files, name)
}
