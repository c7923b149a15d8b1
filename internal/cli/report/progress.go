package report

import (
	"io"
	"sync/atomic"
	"time"
)

const progressGap = 2 * time.Second

// Progress shows what long work is doing: the latest message, every two seconds, if it has changed.
// Work that is over by then prints nothing. stop returns once nothing more will be printed.
func Progress(out io.Writer) (tell func(string), stop func()) {
	var latest atomic.Pointer[string]
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		ticker := time.NewTicker(progressGap)
		defer ticker.Stop()
		for printer, printed := NewPrinter(out), ""; ; {
			select {
			case <-quit:
				return
			case <-ticker.C:
			}
			if message := latest.Swap(nil); message != nil && *message != printed {
				printed = *message
				printer.wrapped("... ", indent, printed)
			}
		}
	}()
	return func(message string) { latest.Store(&message) }, func() { close(quit); <-done }
}
