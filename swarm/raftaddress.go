package swarm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"

	"google.golang.org/protobuf/encoding/protowire"
)

// SetRaftAddress tells this manager, which must lead, the address at which other nodes find it.
// A forced new cluster keeps the address of the machine that the files came from, and Docker's API cannot change it (moby/moby#34306).
// Raft's own Join call does, when a member makes it with its own certificate.
func (c *Client) SetRaftAddress(ctx context.Context, address netip.AddrPort) error {
	var settings *tls.Config
	err := c.withFolder(ctx, true, func(ctx context.Context, f folder) (err error) {
		settings, err = f.nodeTLS(ctx)
		return err
	})
	if err != nil {
		return err
	}
	if err := joinRaft(ctx, address, settings); err != nil {
		return fmt.Errorf("correct the raft address, which needs %s to be this engine's, and to be reachable from here: %w", address, err)
	}
	return nil
}

// joinRaft makes the one gRPC call of this program, as the HTTP/2 request that it is.
// swarmkit's own client would more than triple the binary, and add 19 MB to every idle agent.
func joinRaft(ctx context.Context, address netip.AddrPort, settings *tls.Config) error {
	const method, addrField = "/docker.swarmkit.v1.RaftMembership/Join", 1 // as in swarmkit's api/raft.proto
	message := protowire.AppendString(protowire.AppendTag(nil, addrField, protowire.BytesType), address.String())
	const uncompressed = 0
	body := append(binary.BigEndian.AppendUint32([]byte{uncompressed}, uint32(len(message))), message...) //nolint:gosec // an address is short

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+address.String()+method, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/grpc")
	request.Header.Set("TE", "trailers")
	transport := &http.Transport{TLSClientConfig: settings, Protocols: new(http.Protocols)}
	transport.Protocols.SetHTTP2(true)
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return err
	}
	// The outcome is in the trailers, or in the headers of an answer that has no body.
	outcome := func(name string) string { return cmp.Or(response.Trailer.Get(name), response.Header.Get(name)) }
	if status := outcome("Grpc-Status"); status != "0" {
		return fmt.Errorf("the manager answered with gRPC status %q: %s", status, outcome("Grpc-Message"))
	}
	return nil
}

func (f folder) nodeTLS(ctx context.Context) (*tls.Config, error) {
	root, rootErr := f.readFile(ctx, rootCert)
	cert, certErr := f.readFile(ctx, nodeCert)
	key, keyErr := f.readFile(ctx, nodeKey)
	if err := errors.Join(rootErr, certErr, keyErr); err != nil {
		return nil, err
	}
	block, _ := pem.Decode(key)
	roots := x509.NewCertPool()
	if block == nil || !roots.AppendCertsFromPEM(root) {
		return nil, errors.New("the swarm's folder lacks the node's key or the root certificate")
	}
	block.Headers = nil // they hold the raft key, and are no part of the TLS key
	pair, err := tls.X509KeyPair(cert, pem.EncodeToMemory(block))
	if err != nil {
		return nil, fmt.Errorf("read the node's certificate: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ServerName: "swarm-manager", MinVersion: tls.VersionTLS12}, nil
}
