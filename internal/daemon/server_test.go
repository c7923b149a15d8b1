package daemon

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestClientsShareOneEncodingOfALargeAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		made := 0
		shared := &sharedJSON{document: func(context.Context) any {
			made++
			return []any{made, "\u009b"}
		}}
		for i, want := range []string{`[1,"\u009b"]`, `[1,"\u009b"]`, `[2,"\u009b"]`} {
			answer := httptest.NewRecorder()
			shared.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
			if got := strings.TrimSpace(answer.Body.String()); got != want {
				t.Errorf("client %d got %s, not %s", i, got, want)
			}
			time.Sleep(answerLife / 2)
		}
	})
}

func TestALargeHeaderIsRefused(t *testing.T) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer serve(listener, http.NotFoundHandler())(t.Context())
	for size, want := range map[int]int{largestHeader / 2: http.StatusNotFound, 2 * largestHeader: http.StatusRequestHeaderFieldsTooLarge} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+listener.Addr().String(), nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("Cookie", strings.Repeat("x", size))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("a cookie of %d bytes got %d, not %d", size, response.StatusCode, want)
		}
	}
}
