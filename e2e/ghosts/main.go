// Command ghosts fills a lab's swarm with real nodes that have no engine: each joins, says its hostname, and hangs up.
// It is a module of its own, so that swarmkit stays out of nodekeeper's dependencies.
//
// Usage: ghosts MANAGER:PORT WORKER-TOKEN < machines
//
// Each line of the input has a hostname, and the local address that its node connects from.
package main

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
	"time"

	"github.com/moby/swarmkit/v2/api"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: ghosts MANAGER:PORT WORKER-TOKEN < machines")
	}
	if err := joinAll(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func joinAll(manager, token string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	anonymous, err := dial(manager, nil)
	if err != nil {
		return err
	}
	defer anonymous.Close()
	joins, ctx := errgroup.WithContext(ctx)
	joins.SetLimit(32)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		hostname, address, _ := strings.Cut(lines.Text(), " ")
		joins.Go(func() error {
			certificate, err := enrol(ctx, api.NewNodeCAClient(anonymous), token)
			if err != nil {
				return fmt.Errorf("get a certificate for %s: %w", hostname, err)
			}
			return register(ctx, manager, certificate, hostname, net.ParseIP(address))
		})
	}
	return joins.Wait()
}

func dial(manager string, from net.IP, certificates ...tls.Certificate) (*grpc.ClientConn, error) {
	settings := &tls.Config{Certificates: certificates, InsecureSkipVerify: true} //nolint:gosec // the test has just started this manager
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: from}}
	connect := func(ctx context.Context, address string) (net.Conn, error) {
		return dialer.DialContext(ctx, "tcp", address)
	}
	return grpc.Dial(manager, grpc.WithContextDialer(connect), grpc.WithTransportCredentials(credentials.NewTLS(settings)))
}

func enrol(ctx context.Context, authority api.NodeCAClient, token string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return tls.Certificate{}, err
	}
	issued, err := authority.IssueNodeCertificate(ctx, &api.IssueNodeCertificateRequest{
		CSR: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}), Token: token,
	})
	if err != nil {
		return tls.Certificate{}, err
	}
	status, err := authority.NodeCertificateStatus(ctx, &api.NodeCertificateStatusRequest{NodeID: issued.NodeID})
	if err != nil {
		return tls.Certificate{}, err
	}
	block, _ := pem.Decode(status.Certificate.Certificate)
	if block == nil {
		return tls.Certificate{}, fmt.Errorf("the certificate is %s", status.Status.State)
	}
	return tls.Certificate{Certificate: [][]byte{block.Bytes}, PrivateKey: key}, nil
}

func register(ctx context.Context, manager string, certificate tls.Certificate, hostname string, from net.IP) error {
	connection, err := dial(manager, from, certificate)
	if err != nil {
		return err
	}
	defer connection.Close()
	session, err := api.NewDispatcherClient(connection).Session(ctx, &api.SessionRequest{Description: &api.NodeDescription{Hostname: hostname}})
	if err == nil {
		_, err = session.Recv()
	}
	return err
}
