package daemon

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/nodekeeper/nodekeeper/internal/text"
)

const (
	requestTimeout = 10 * time.Second
	// mostConnections leaves file descriptors for the engine and the clouds. Further clients wait.
	mostConnections = 512
	// largestHeader has room for the cookies of a login proxy.
	largestHeader = 32 << 10
	// answerLife is for how long one encoding of a large answer is given to everyone who asks.
	answerLife = time.Second
)

// serve answers on the listener until the function that it gives is called.
func serve(listener net.Listener, routes http.Handler) (stop func(context.Context)) {
	server := &http.Server{
		Handler:           guardLoopback(listener.Addr(), routes),
		MaxHeaderBytes:    largestHeader,
		ReadHeaderTimeout: requestTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout,
		IdleTimeout:       time.Minute,
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(netutil.LimitListener(listener, mostConnections)) }) // it ends only by Shutdown
	return func(ctx context.Context) {
		_ = server.Shutdown(ctx) // whatever is still open is cut off by the exit
		serving.Wait()
	}
}

// sharedJSON answers with a document that grows with the swarm.
// A client that stops reading holds on to its answer until the write times out, so all clients share one copy.
type sharedJSON struct {
	document func(context.Context) any

	mu      sync.Mutex
	encoded []byte
	madeAt  time.Time
}

func (s *sharedJSON) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := s.current(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // a client that has hung up needs no answer
}

func (s *sharedJSON) current(ctx context.Context) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.madeAt) < answerLife {
		return s.encoded, nil
	}
	encoded, err := json.Marshal(s.document(ctx))
	if err != nil {
		return nil, err
	}
	s.encoded = append(text.JSONForTerminal(encoded), '\n')
	s.madeAt = time.Now()
	return s.encoded, nil
}
