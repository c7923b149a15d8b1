package standin

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/nodekeeper/nodekeeper/internal/sim"
)

const macAddress = "0e:00:00:00:00:01"

// Metadata serves one machine's metadata, as its own cloud would. Its Env points both clouds' clients here,
// and must come after that of the cloud's stand-in. On Azure a VM that is Deleting has a Terminate event,
// and each approval is a POST in the log.
func Metadata(tb testing.TB, world *sim.World, machine *sim.Machine) *Server {
	tb.Helper()
	s := &Server{}
	notBefore := sync.OnceValue(func() string { return time.Now().Add(5 * time.Minute).UTC().Format(http.TimeFormat) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m sim.Machine
		world.Do(func() { m = *machine })
		switch {
		case s.intercepted(r.Method+" "+r.URL.Path, w, r):
		case m.Group.Kind == sim.AutoScaling:
			serveEC2Metadata(w, r, &m)
		case r.Header.Get("Metadata") != "true":
			w.WriteHeader(http.StatusBadRequest)
		default:
			serveAzureMetadata(w, r, &m, notBefore)
		}
	}))
	tb.Cleanup(server.Close)
	s.URL = server.URL
	s.Env = []string{"AWS_EC2_METADATA_DISABLED=false", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + s.URL, "NODEKEEPER_AZURE_METADATA_ENDPOINT=" + s.URL}
	return s
}

func serveEC2Metadata(w http.ResponseWriter, r *http.Request, m *sim.Machine) {
	switch r.URL.Path {
	case "/latest/api/token":
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
		fmt.Fprint(w, "stand-in")
	case "/latest/dynamic/instance-identity/document":
		sendJSON(w, http.StatusOK, object{"instanceId": m.ID, "region": sim.Region, "privateIp": m.Addr})
	case "/latest/meta-data/mac":
		fmt.Fprint(w, macAddress)
	case "/latest/meta-data/network/interfaces/macs/" + macAddress + "/vpc-ipv4-cidr-blocks":
		fmt.Fprint(w, netip.PrefixFrom(m.Addr, 16).Masked())
	case "/latest/meta-data/autoscaling/target-lifecycle-state":
		fmt.Fprint(w, map[bool]string{true: "Terminated", false: "InService"}[m.Doomed()])
	default:
		http.NotFound(w, r)
	}
}

func serveAzureMetadata(w http.ResponseWriter, r *http.Request, m *sim.Machine, notBefore func() string) {
	switch r.URL.Path {
	case "/metadata/instance":
		sendJSON(w, http.StatusOK, object{
			"compute": object{"vmId": m.ID, "name": m.Name, "subscriptionId": sim.Subscription, "resourceGroupName": sim.ResourceGroup, "vmScaleSetName": m.Group.Name},
			"network": object{"interface": []object{{"ipv4": object{"ipAddress": []object{{"privateIpAddress": m.Addr}}}}}},
		})
	case "/metadata/scheduledevents":
		events := []object{}
		if m.Deleting {
			events = append(events, object{
				"EventId": m.ID, "EventType": "Terminate", "Resources": []string{m.Name}, "EventStatus": "Scheduled", "EventSource": "User", "NotBefore": notBefore(),
			})
		}
		sendJSON(w, http.StatusOK, object{"Events": events})
	default:
		http.NotFound(w, r)
	}
}
