package demo

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/nodekeeper/nodekeeper/internal/cli/report"
)

// The demo runs the real service, so this covers its routes too.
func TestRoutesOnLoopbackRefuseAnotherHostsName(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error, 1)
	go func() { served <- Serve(ctx, report.NewPrinter(io.Discard), listener) }()

	for _, path := range []string{"/", "/page/view.json", "/status", "/metrics", "/healthz"} {
		for host, want := range map[string]int{"localhost": http.StatusOK, "rebound.example": http.StatusForbidden} {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+listener.Addr().String()+path, nil)
			if err != nil {
				t.Fatal(err)
			}
			request.Host = host
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			response.Body.Close()
			if response.StatusCode != want {
				t.Errorf("%s%s answers %d, not %d", host, path, response.StatusCode, want)
			}
		}
	}
	stop()
	if err := <-served; err != nil {
		t.Error(err)
	}
}
