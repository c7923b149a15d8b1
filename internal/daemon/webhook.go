package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodekeeper/nodekeeper/internal/cloud"
	"github.com/nodekeeper/nodekeeper/internal/text"
)

const (
	queueSize   = 100
	postTimeout = 10 * time.Second
	mostRetries = 8
	// mostSlackLines keeps a big scale-in within what Slack accepts and a person reads.
	mostSlackLines = 20
)

// Message is the body of one post, in the json format.
type Message struct {
	Name   string    `json:"name"`
	Sender string    `json:"sender"`
	Time   time.Time `json:"time"`
	DryRun bool      `json:"dry_run"`
	Events []Event   `json:"events"`
}

// Webhook delivers messages in order.
type Webhook struct {
	url     string // a secret
	slack   bool
	client  *http.Client
	log     *slog.Logger
	queue   chan Message
	dropped prometheus.Counter
}

// NewWebhook makes a webhook. It delivers nothing until Run is called.
func NewWebhook(address string, slack bool, log *slog.Logger, metrics *Metrics) *Webhook {
	// A redirect would turn the post into a GET, or hand it to another host.
	client := &http.Client{Timeout: postTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return &Webhook{
		url: address, slack: slack, client: client, log: log,
		queue:   make(chan Message, queueSize),
		dropped: metrics.webhookDropped.WithLabelValues(), // from zero, so that rate() sees the first
	}
}

// Send queues a message. If the queue is full, the oldest makes way.
func (w *Webhook) Send(message Message) {
	for {
		select {
		case w.queue <- message:
			return
		default:
		}
		select {
		case oldest := <-w.queue:
			w.drop(&oldest, "the queue is full")
		default:
		}
	}
}

// Close says that nothing more will be sent.
func (w *Webhook) Close() { close(w.queue) }

// Run delivers until the queue is closed and empty. Once the context has ended, it drops what is left.
func (w *Webhook) Run(ctx context.Context) {
	failing := false
	report := func(err error, _ time.Duration) {
		if err != nil && !failing && ctx.Err() == nil {
			w.log.Warn("the webhook fails; a message is dropped after some minutes of retries", "reason", err.Error())
		} else if err == nil && failing {
			w.log.Info("the webhook works again")
		}
		failing = err != nil
	}
	for message := range w.queue {
		retries := backoff.WithContext(backoff.WithMaxRetries(cloud.NewDelays(time.Second, time.Minute), mostRetries), ctx)
		err := backoff.RetryNotify(func() error { return w.post(ctx, &message) }, retries, report)
		report(err, 0)
		switch {
		case err == nil:
		case ctx.Err() != nil:
			w.drop(&message, "the service is stopping")
		default:
			w.drop(&message, err.Error())
		}
	}
}

// drop gives the message's time, by which its events can be found in the log.
func (w *Webhook) drop(message *Message, reason string) {
	w.dropped.Inc()
	w.log.Warn("dropped a webhook message", "reason", reason, "message_time", message.Time, "events", len(message.Events))
}

func (w *Webhook) post(ctx context.Context, message *Message) error {
	var document any = message
	if w.slack {
		document = slackBody(message)
	}
	body, err := json.Marshal(document)
	if err != nil {
		return backoff.Permanent(err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return backoff.Permanent(errors.New("its URL is not valid"))
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := w.client.Do(request)
	if err != nil {
		if withURL, ok := errors.AsType[*url.Error](err); ok {
			err = withURL.Err
		}
		return errors.New(strings.ReplaceAll(err.Error(), request.URL.Hostname(), "(its host)"))
	}
	defer response.Body.Close()
	switch status := response.StatusCode; {
	case status < http.StatusMultipleChoices:
		return nil
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests, status == http.StatusRequestTimeout:
		return fmt.Errorf("it answered HTTP %d", status)
	default:
		return backoff.Permanent(fmt.Errorf("it answered HTTP %d", status))
	}
}

type slackMessage struct {
	Text     string `json:"text"`
	Markdown bool   `json:"mrkdwn"`
	Parse    string `json:"parse"`
}

// slackBody turns formatting off and escapes the rest, so that no hostname becomes a mention or a link.
func slackBody(message *Message) slackMessage {
	lines := []string{fmt.Sprintf("nodekeeper %s on %s:", message.Name, message.Sender)}
	for _, event := range message.Events[:min(len(message.Events), mostSlackLines)] {
		line := event.Message
		if event.Class != "" {
			line += " (" + event.Class + ")"
		}
		lines = append(lines, text.ForTerminal(strings.TrimSuffix(line+": "+event.Reason, ": ")))
	}
	if more := len(message.Events) - mostSlackLines; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return slackMessage{Text: strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(strings.Join(lines, "\n")), Parse: "none"}
}
