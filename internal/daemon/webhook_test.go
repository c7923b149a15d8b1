package daemon

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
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
		webhook := NewWebhook("https://secret.example/secret", slack, slog.New(slog.NewTextHandler(&written, nil)))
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
