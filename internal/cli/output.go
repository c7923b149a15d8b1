package cli

import (
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
)

// surviveClosedPipes makes a write to a closed stdout or stderr fail with EPIPE. By default Go ends the process there,
// so `nodekeeper cleanup 2>&1 | head -1` would die between its removals and their entries in the history.
// Unlike signal.Ignore, this is not inherited by the programs that nodekeeper starts.
func surviveClosedPipes() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// stopOnHangUp makes a closed terminal or SSH session end a command as Ctrl-C does, with its removals recorded.
// The handler stays, because both the shell and the kernel may send the signal. Under nohup it stays ignored.
func stopOnHangUp(stop func()) {
	if signal.Ignored(syscall.SIGHUP) {
		return
	}
	hungUp := make(chan os.Signal, 1)
	signal.Notify(hungUp, syscall.SIGHUP)
	go func() {
		<-hungUp
		stop()
	}()
}

// resultWriter is a command's stdout. It keeps the first failed write, so that a command can finish its work
// without checking each line that it prints, and still not exit 0.
type resultWriter struct {
	out io.Writer
	mu  sync.Mutex
	err error
}

// Write does nothing after a failure, so that the result has no gap in its middle.
func (w *resultWriter) Write(data []byte) (written int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		written, w.err = w.out.Write(data)
	}
	return written, w.err
}

// Unwrap lets report.IsTerminal see the stream itself.
func (w *resultWriter) Unwrap() io.Writer { return w.out }

func (w *resultWriter) failure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}
