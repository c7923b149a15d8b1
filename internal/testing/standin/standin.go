// Package standin serves a simulated world over HTTP on loopback, so that tests can use the real SDKs and the real binary.
package standin

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/nodekeeper/nodekeeper/internal/sim"
)

// Server is what the stand-ins share: a log of requests, injected faults, and paging.
type Server struct {
	// Link is its connection to the world. Set Link.Intercept before the first request.
	Link *sim.Link
	// URL is where it listens.
	URL string
	// Env is the variables, as KEY=VALUE, that lead a client to this server and to nothing else.
	Env []string
	// PageSize, if set, is the most items on a page. EmptyFirstPage starts each listing with a page of none.
	PageSize       int
	EmptyFirstPage bool

	mu       sync.Mutex
	requests []string
	faults   []*fault
	pages    map[string]any
}

type fault struct {
	pattern *regexp.Regexp
	answer  http.HandlerFunc
}

// Setenv puts Env into the test's own environment.
func (s *Server) Setenv(tb testing.TB) {
	tb.Helper()
	for _, entry := range s.Env {
		at := slices.Index([]byte(entry), '=')
		tb.Setenv(entry[:at], entry[at+1:])
	}
}

// Answer has the requests that match the pattern, in any letter case, answered in another way until Heal.
func (s *Server) Answer(pattern string, answer http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, &fault{regexp.MustCompile("(?i)" + pattern), answer})
}

// Heal ends every Answer.
func (s *Server) Heal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = nil
}

// Count counts the requests so far that match the pattern.
func (s *Server) Count(pattern string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	matcher, count := regexp.MustCompile("(?i)"+pattern), 0
	for _, request := range s.requests {
		if matcher.MatchString(request) {
			count++
		}
	}
	return count
}

// intercepted logs a request under that line, and reports whether a fault has answered it.
func (s *Server) intercepted(line string, w http.ResponseWriter, r *http.Request) bool {
	s.mu.Lock()
	s.requests = append(s.requests, line)
	faults := s.faults
	s.mu.Unlock()
	at := slices.IndexFunc(faults, func(f *fault) bool { return f.pattern.MatchString(line) })
	if at >= 0 {
		faults[at].answer(w, r)
	}
	return at >= 0
}

// page gives one page of a listing, which it reads when the first is asked for, and the token of the next.
func page[Item any](s *Server, token string, size int, list func() ([]Item, error)) (items []Item, next string, err error) {
	if token == "" {
		if items, err = list(); err != nil {
			return nil, "", err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.PageSize > 0 {
		size = min(size, s.PageSize)
	}
	if token != "" {
		items, _ = s.pages[token].([]Item)
	} else if s.EmptyFirstPage {
		size = 0
	}
	if len(items) <= size && size > 0 {
		return items, "", nil
	}
	if s.pages == nil {
		s.pages = map[string]any{}
	}
	next = strconv.Itoa(len(s.pages))
	s.pages[next] = items[size:]
	return items[:size], next, nil
}

type object = map[string]any

func sendJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) //nolint:errchkjson // a client that has hung up needs no answer
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i := range items {
		converted[i] = convert(items[i])
	}
	return converted
}
