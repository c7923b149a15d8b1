package swarm

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
)

// While it joins, an engine lists the address that it was given, with no id, and has none itself.
func TestAnEngineThatIsJoiningIsNoManager(t *testing.T) {
	client, _, engine := connect(t)
	engine.Answer("/info", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"Swarm": {"LocalNodeState": "pending", "NodeID": "", "RemoteManagers": [{"NodeID": "", "Addr": "10.0.0.4:2377"}]}}`)
	})
	if m, err := client.Membership(t.Context()); err != nil || m.State != Pending || m.Manager || len(m.Peers) > 0 {
		t.Errorf("got %+v, %v", m, err)
	}
}

func TestOnlyStatusZeroMeansThatTheRaftAddressWasTaken(t *testing.T) {
	for why, answer := range map[string]http.Header{
		"<nil>":           {http.TrailerPrefix + "Grpc-Status": {"0"}},
		"lost leadership": {"Grpc-Status": {"9"}, "Grpc-Message": {"lost leadership"}},
		`status ""`:       {},
	} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if want := append([]byte{0, 0, 0, 0, byte(len(r.Host) + 2), 0x0a, byte(len(r.Host))}, r.Host...); !bytes.Equal(body, want) {
				t.Errorf("the request is %q", body)
			}
			maps.Copy(w.Header(), answer)
		}))
		server.EnableHTTP2 = true
		server.StartTLS()
		err := joinRaft(t.Context(), netip.MustParseAddrPort(server.Listener.Addr().String()), server.Client().Transport.(*http.Transport).TLSClientConfig)
		if server.Close(); !strings.Contains(fmt.Sprint(err), why) {
			t.Errorf("got %v, want %s", err, why)
		}
	}
}
