package swarm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// listEach makes a call for a list, and converts each item as it arrives.
// Docker's client would first hold the whole answer, and then all of it decoded. For 10,000 nodes that is
// several times what nodekeeper keeps of them. So the client sends the request and explains a failure, and is given an empty list.
func listEach[From, To any](ctx context.Context, convert func(*From) To, list func(context.Context) ([]From, error)) ([]To, error) {
	var converted []To
	var readErr error
	read := listReader(func(body io.Reader) { converted, readErr = decodeEach(body, convert) })
	if _, err := list(context.WithValue(ctx, listReaderKey{}, read)); err != nil {
		return nil, err
	}
	return converted, readErr
}

// decodeEach gives the whole list or an error. A node that is missing from a short one would pass for removed.
func decodeEach[From, To any](body io.Reader, convert func(*From) To) ([]To, error) {
	converted := []To{}
	decoder := json.NewDecoder(body)
	switch start, err := decoder.Token(); {
	case err != nil:
		return nil, err
	case start == nil: // some engines give null for an empty list
		return converted, nil
	case start != json.Delim('['):
		return nil, errors.New("the answer is not a list")
	}
	for decoder.More() {
		var item From
		if err := decoder.Decode(&item); err != nil {
			return nil, err
		}
		converted = append(converted, convert(&item))
	}
	if _, err := decoder.Token(); err != nil {
		return nil, fmt.Errorf("the list was cut short: %w", err)
	}
	return slices.Clone(converted), nil // without the room that append left
}

type (
	listReader    func(body io.Reader)
	listReaderKey struct{}
)

// listTransport gives an answer to the listReader of its request, if there is one.
type listTransport struct{ next http.RoundTripper }

// RoundTrip leaves alone each answer that Docker's client takes for a failure, and the ping that may come before a call.
func (t listTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	read, wanted := request.Context().Value(listReaderKey{}).(listReader)
	if err != nil || !wanted {
		return response, err
	}
	if response.StatusCode >= http.StatusBadRequest || strings.HasSuffix(request.URL.Path, "/_ping") {
		return response, nil
	}
	body := response.Body
	defer body.Close()
	read(body)
	_, _ = io.CopyN(io.Discard, body, bytes.MinRead) // a connection is used again only if its answer was read to the end
	response.Body = io.NopCloser(strings.NewReader("[]"))
	return response, nil
}
