// Package page serves the service's page. The files are fixed, and their script asks for a View, so no name is ever put into HTML.
package page

import (
	"embed"
	"net/http"
)

//go:embed assets
var assets embed.FS

// contentPolicy lets the page load its own files and its view, and nothing else.
// With trusted types required and none allowed, the browser also refuses any text that a script tries to use as HTML.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Mount adds the page's routes. They only read. Their links are relative, so that they work below a proxy's prefix.
// view answers with a View as JSON.
func Mount(mux *http.ServeMux, view http.Handler) {
	route := func(pattern, contentType string, answer http.HandlerFunc) {
		mux.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			for name, value := range map[string]string{
				"Content-Type": contentType, "Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff",
				"Referrer-Policy": "no-referrer", "Cache-Control": "no-store",
			} {
				w.Header().Set(name, value)
			}
			answer(w, r)
		})
	}
	file := func(name string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, "assets/"+name) }
	}
	route("/{$}", "text/html; charset=utf-8", file("page.html"))
	route("/page/page.css", "text/css; charset=utf-8", file("page.css"))
	for _, script := range []string{"page.js", "dom.js", "clock.js"} {
		route("/page/"+script, "text/javascript; charset=utf-8", file(script))
	}
	route("/page/icon.svg", "image/svg+xml", file("icon.svg"))
	route("/page/view.json", "application/json", view.ServeHTTP)
}
