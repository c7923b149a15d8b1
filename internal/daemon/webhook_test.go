package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// receiver answers with its statuses in turn, and then with 200. Zero is a failed connection.
type receiver struct {
	statuses []int
	bodies   []string
}

func (r *receiver) RoundTrip(request *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(request.Body)
	status := append(r.statuses[min(len(r.bodies), len(r.statuses)):], http.StatusOK)[0]
	if r.bodies = append(r.bodies, string(body)); status == 0 {
		return nil, errors.New("no such host " + request.URL.Host)
	}
	return &http.Response{StatusCode: status, Body: http.NoBody, Header: http.Header{"Location": {"/elsewhere"}}}, nil
}

func deliver(t *testing.T, slack bool, statuses []int, messages ...Message) (bodies []string, log string) {
	t.Helper()
	var written strings.Builder
	to := &receiver{statuses: statuses}
	synctest.Test(t, func(t *testing.T) {
		webhook := NewWebhook("https://secret.example/secret", slack, slog.New(slog.NewTextHandler(&written, nil)), NewMetrics("test"))
		webhook.client.Transport = to
		for _, message := range messages {
			webhook.Send(message)
		}
		webhook.Close()
		webhook.Run(t.Context())
	})
	return to.bodies, written.String()
}

func TestRetriesOnlyWhatMayPass(t *testing.T) {
	for status, want := range map[int]int{0: 3, 500: 3, 429: 3, 404: 1, 307: 1} {
		bodies, log := deliver(t, false, []int{status, status}, Message{})
		if len(bodies) != want || strings.Count(log, "the webhook fails") != 1 || strings.Contains(log, "secret") {
			t.Errorf("status %d: %d posts, and the log says %s", status, len(bodies), log)
		}
	}
}

func TestFullQueueDropsTheOldest(t *testing.T) {
	var messages []Message
	for i := range queueSize + 5 {
		messages = append(messages, Message{Name: fmt.Sprint(i)})
	}
	if bodies, _ := deliver(t, false, nil, messages...); len(bodies) != queueSize || !strings.HasPrefix(bodies[0], `{"name":"5",`) {
		t.Errorf("%d posts, from %s", len(bodies), bodies[0])
	}
}

func TestHostnameStaysTextInSlack(t *testing.T) {
	bodies, _ := deliver(t, true, nil, Message{Name: "blue", Sender: "m1", Events: []Event{{Message: "removed <!here>\n*a*", Class: "failed"}}})
	if want := `{"text":"nodekeeper blue on m1:\nremoved \u0026lt;!here\u0026gt;\\n*a* (failed)","mrkdwn":false,"parse":"none"}`; bodies[0] != want {
		t.Error(bodies[0])
	}
}

func TestEveryDroppedMessageIsLoggedAndCounted(t *testing.T) {
	outage := slices.Repeat([]int{http.StatusBadGateway}, mostRetries+1)
	for name, c := range map[string]struct {
		statuses   []int
		sent, want int
		runFor     time.Duration
		reason     string
	}{
		"delivered at last": {[]int{http.StatusBadGateway, http.StatusBadGateway}, 2, 0, time.Hour, ""},
		"refused":           {[]int{http.StatusNotFound, http.StatusNotFound}, 3, 2, time.Hour, "it answered HTTP 404"},
		"out of retries":    {outage, 2, 1, time.Hour, "it answered HTTP 502"},
		"a full queue":      {nil, queueSize + 5, 5, time.Hour, "the queue is full"},
		"left at the exit":  {slices.Concat(outage, outage), 3, 3, partingTime, "the service is stopping"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var log strings.Builder
			metrics := NewMetrics("test")
			webhook := NewWebhook("https://secret.example/secret", false, slog.New(slog.NewTextHandler(&log, nil)), metrics)
			webhook.client.Transport = &receiver{statuses: c.statuses}
			for range c.sent {
				webhook.Send(Message{})
			}
			webhook.Close()
			ctx, cancel := context.WithTimeout(t.Context(), c.runFor)
			defer cancel()
			webhook.Run(ctx)

			if lines := strings.Count(log.String(), `"dropped a webhook message" reason="`+c.reason); lines != c.want {
				t.Errorf("%s: the log has %d drops, not %d:\n%s", name, lines, c.want, &log)
			}
			scrape := httptest.NewRecorder()
			metrics.Handler().ServeHTTP(scrape, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
			if want := fmt.Sprintf("\nnodekeeper_webhook_dropped_total %d\n", c.want); !strings.Contains(scrape.Body.String(), want) {
				t.Errorf("%s: the metrics lack %s", name, want)
			}
		})
	}
}
