package daemon

import (
	"net"
	"net/http"
	"net/url"
	"strings"
)

// guardLoopback has routes that listen on a loopback address answer only to a loopback name or address.
// The routes have no login. A web page could point its own name at 127.0.0.1 (DNS rebinding), and read them
// through a browser on this machine or at the end of a tunnel. Its requests still carry that name as their Host.
func guardLoopback(listen net.Addr, routes http.Handler) http.Handler {
	if !isLoopback(listen.String()) {
		return routes
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLoopback(r.Host) {
			http.Error(w, "nodekeeper listens on a loopback address, so ask for it as localhost, 127.0.0.1 or [::1]", http.StatusForbidden)
			return
		}
		routes.ServeHTTP(w, r)
	})
}

// isLoopback takes a host with or without a port. It looks up no name, since the page's owner controls the answer.
func isLoopback(address string) bool {
	host := (&url.URL{Host: address}).Hostname()
	if strings.EqualFold(strings.TrimSuffix(host, "."), "localhost") {
		return true
	}
	return net.ParseIP(host).IsLoopback()
}
