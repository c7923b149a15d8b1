package daemon

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestOnlyLoopbackListenersCheckTheHost(t *testing.T) {
	for host, isLoopback := range map[string]bool{
		"127.0.0.1:9477": true, "127.0.0.2": true, "[::1]:9477": true, "[::1]": true, "localhost:8080": true, "LocalHost.": true,
		"rebound.example:9477": false, "localhost.rebound.example": false, "127.0.0.1.rebound.example": false, "10.0.0.4:9477": false, "0.0.0.0": false, "": false,
	} {
		for listen, answers := range map[string]bool{"127.0.0.1": isLoopback, "::1": isLoopback, "0.0.0.0": true, "10.0.0.4": true} {
			request := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil)
			request.Host = host
			reply := httptest.NewRecorder()
			routes := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
			guardLoopback(&net.TCPAddr{IP: net.ParseIP(listen)}, routes).ServeHTTP(reply, request)
			if (reply.Code == http.StatusOK) != answers {
				t.Errorf("on %s, the host %q gets %d", listen, host, reply.Code)
			}
		}
	}
}
