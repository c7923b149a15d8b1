//go:build linux

package lab

import (
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
)

var loopbackURL = regexp.MustCompile(`://(127\.0\.0\.1:\d+)`)

// ForwardLoopback lets programs on the host's network reach the test's own servers, at each loopback URL in the variables.
func (h *Host) ForwardLoopback(variables []string) {
	h.lab.tb.Helper()
	var addresses []string
	for _, match := range loopbackURL.FindAllStringSubmatch(strings.Join(variables, " "), -1) {
		addresses = append(addresses, match[1])
	}
	for _, address := range slices.Compact(slices.Sorted(slices.Values(addresses))) {
		var listener net.Listener
		h.Within(func() (err error) {
			listener, err = new(net.ListenConfig).Listen(h.lab.tb.Context(), "tcp", address)
			return err
		})
		h.lab.tb.Cleanup(func() { _ = listener.Close() })
		go func() {
			for {
				inside, err := listener.Accept()
				if err != nil {
					return
				}
				go h.relay(inside, address)
			}
		}()
	}
}

func (h *Host) relay(inside net.Conn, address string) {
	defer inside.Close()
	outside, err := new(net.Dialer).DialContext(h.lab.tb.Context(), "tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer outside.Close()
		_, _ = io.Copy(outside, inside) // either end may hang up
	}()
	_, _ = io.Copy(inside, outside)
}
